"""Spells the settings in a message as its reader would type them.

Messages name a setting as a Python keyword in backticks: `drop`, or `task='regression'`. On the
command line, those become --drop and --task regression.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_FLAGS: ContextVar[Collection[str]] = ContextVar("flags", default=())
_SETTING = re.compile(r"`(\w+)(?:=(?:'([\w:]+)'|([^`]+)))?`")


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def is_flag(name: str) -> bool:
    return name in _FLAGS.get()


@contextmanager
def spelling_as_flags(names: Collection[str]) -> Iterator[None]:
    token = _FLAGS.set(names)
    try:
        yield
    finally:
        _FLAGS.reset(token)


def respelt(text: str) -> str:
    """Return the text with its settings spelt as flags, if the caller uses flags."""

    def as_flag(setting: re.Match[str]) -> str:
        name, value = setting[1], setting[2] or setting[3] or ""
        value = value.lower() if value in ("True", "False") else value
        return f"{flag_name(name)} {value}".rstrip() if is_flag(name) else setting[0]

    return _SETTING.sub(as_flag, text)
