"""Errors that name a cause and a remedy. A job prints the message and exits with its code."""

import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

_PASSWORD = re.compile(r"(://[^\s:/]*:)(?!\d+/)\S*(?=@)|(?i:([?&;](?:password|pwd)=))[^\s&;'\"]*")
_CLOUD_ERRORS = {
    "botocore.exceptions": ("BotoCoreError", "ClientError"),
    "boto3.exceptions": ("Boto3Error",),
    "google.api_core.exceptions": ("GoogleAPIError",),
    "google.auth.exceptions": ("GoogleAuthError",),
    "azure.core.exceptions": ("AzureError",),
    "paramiko.ssh_exception": ("SSHException",),
    "ftplib": ("Error",),
}
_CAUSE_LENGTH = 300


class InputError(ValueError):
    """Bad data or a bad setting."""

    exit_code = 2

    def __str__(self) -> str:
        return masked(super().__str__())


class SettingError(InputError):
    """The value of one setting is not allowed. A job names the flag in place of the `setting`."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(setting, problem)
        self.setting, self.problem = setting, problem

    def __str__(self) -> str:
        return f"{self.setting} {self.problem}"


class JobError(RuntimeError):
    """A failure with a known cause that is not the input's."""

    exit_code = 1

    def __str__(self) -> str:
        return masked(super().__str__())


class SearchFailedError(JobError):
    """No candidate could be fitted."""


def masked(text: str) -> str:
    """Without the passwords of its URIs."""
    return _PASSWORD.sub(r"\1\2***", text)


def cause_of(error: BaseException) -> str:
    """A library's error as part of a sentence of ours."""
    text = " ".join(masked(str(error)).split()) or type(error).__name__
    if len(text) > _CAUSE_LENGTH:  # wrappers come first, and what went wrong last
        text = f"{text[: _CAUSE_LENGTH // 2]} … {text[-_CAUSE_LENGTH // 2 :]}"
    return text.rstrip(".")


def cloud_errors() -> tuple[type[Exception], ...]:
    """What the clients of artifact stores raise, as far as MLflow has loaded them by now."""
    found = (
        getattr(sys.modules.get(module), name, None)
        for module, names in _CLOUD_ERRORS.items()
        for name in names
    )
    return tuple(filter(None, found))


def unknown_name(what: str, name: object, known: Iterable[object]) -> InputError:
    """An error for a mistyped name, suggesting the nearest known one."""
    names = [str(candidate) for candidate in known]
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return InputError(f"Unknown {what} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    return InputError(f"Unknown {what} {name!r}. Choose from {quoted_list(names)}.")


def quoted_list(names: Iterable[object], most: int = 12) -> str:
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the {module!r} package. In evogrove's folder, run: pip install "
            f"'.[{extra}]'"
        ) from error
