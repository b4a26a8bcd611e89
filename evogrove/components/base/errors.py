"""Errors that name a cause and a remedy. A job prints the message and exits with its code."""

import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

from evogrove.components.base.setting_names import flag_name, is_flag, respelt

_CREDENTIALS = re.compile(
    r"""(?ix)
    (https?://) [^\s/]* (?=@)                      # a token may be the user name
    | (://[^\s:/]*:) (?!\d+/) \S* (?=@)            # a password
    | ([?&][\w.%-]+= | ;(?:password|pwd)=) [^\s&;'"]*  # any value in a query
    | (://[^\s?]*\?) [^\s&='"]+ (?![^\s&'"])       # a query without a key
    """
)
_CLOUD_ERRORS = {
    "botocore.exceptions": ("BotoCoreError", "ClientError"),
    "boto3.exceptions": ("Boto3Error",),
    "google.api_core.exceptions": ("GoogleAPIError",),
    "google.auth.exceptions": ("GoogleAuthError",),
    "azure.core.exceptions": ("AzureError",),
    "paramiko.ssh_exception": ("SSHException",),
    "ftplib": ("Error",),
}
_MAX_CAUSE_LENGTH = 300


class InputError(ValueError):
    """The data or a setting is not usable. The message names the cause and a remedy.

    It is a `ValueError`. Passwords and tokens in the URIs of its message are shown as `***`.

    Parameters
    ----------
    *args : object
        The message, as for any exception.

    Attributes
    ----------
    exit_code : int
        The code with which a job exits after this error: 2.

    See Also
    --------
    read_table : Raises it for a file that is missing, damaged or ambiguous.

    Examples
    --------
    >>> from evogrove import AutoVoter, InputError
    >>> try:
    ...     AutoVoter(generations=0).check_settings()
    ... except InputError as error:
    ...     print(error)
    generations must be a whole number of at least 1, not 0.
    """

    exit_code = 2

    def __str__(self) -> str:
        return masked(respelt(super().__str__()))


class SettingError(InputError):
    """The value of one setting is not allowed. A job names the flag in place of the `setting`."""

    def __init__(self, setting: str, problem: str = "") -> None:
        super().__init__(f"{flag_name(setting) if is_flag(setting) else setting} {problem}".strip())


class JobError(RuntimeError):
    """A failure with a known cause that is not the input's."""

    exit_code = 1

    def __str__(self) -> str:
        return masked(respelt(super().__str__()))


class SearchFailedError(JobError):
    """No candidate could be fitted."""


def masked(text: str) -> str:
    """Return the text with whatever may be a secret in a URI replaced by `***`."""
    return _CREDENTIALS.sub(r"\1\2\3\4***", text)


def cause_of(error: BaseException) -> str:
    """Return a library's error as one short line, to be quoted within a message of ours."""
    text = " ".join(masked(str(error)).split()) or type(error).__name__
    if len(text) > _MAX_CAUSE_LENGTH:  # keep both ends, since the root cause comes last
        text = f"{text[: _MAX_CAUSE_LENGTH // 2]} … {text[-_MAX_CAUSE_LENGTH // 2 :]}"
    return text.rstrip(".")


def cloud_errors() -> tuple[type[Exception], ...]:
    """Return the exception classes of those artifact stores' clients that are imported by now."""
    classes = (
        getattr(sys.modules.get(module), name, None)
        for module, names in _CLOUD_ERRORS.items()
        for name in names
    )
    return tuple(filter(None, classes))


def unknown_name(what: str, name: object, known: Iterable[object]) -> InputError:
    """Return an error for a mistyped name, which suggests the nearest of the `known` ones."""
    names = [str(candidate) for candidate in known]
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return InputError(f"Unknown {what} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    return InputError(f"Unknown {what} {name!r}. Choose from {quoted_list(names)}.")


def quoted_list(names: Iterable[object], limit: int = 12) -> str:
    """Quote and join the first `limit` names, and say how many more there are."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the {module!r} package. In evogrove's folder, run: pip install "
            f"'.[{extra}]'"
        ) from error
