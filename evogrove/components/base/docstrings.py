"""Shares entries between the docstrings of the public classes."""

import inspect
from collections.abc import Callable, Mapping
from string import Template
from typing import TypeVar

Documented = TypeVar("Documented", bound=type)


def fill_docstring(entries: Mapping[str, str]) -> Callable[[Documented], Documented]:
    """Return a class decorator that replaces each `$name` in the docstring by `entries[name]`."""

    def fill(cls: Documented) -> Documented:
        if cls.__doc__:  # `python -OO` removes docstrings
            texts = {name: inspect.cleandoc(text) for name, text in entries.items()}
            cls.__doc__ = Template(inspect.cleandoc(cls.__doc__)).substitute(texts)
        return cls

    return fill
