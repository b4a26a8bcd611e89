"""Shares entries between the docstrings of the public classes."""

import inspect
from collections.abc import Callable, Mapping
from string import Template
from typing import TypeVar

Documented = TypeVar("Documented", bound=Callable[..., object])


def fill_docstring(entries: Mapping[str, str]) -> Callable[[Documented], Documented]:
    """Return a decorator that replaces each `$name` in the docstring by `entries[name]`."""

    def fill(documented: Documented) -> Documented:
        if text := documented.__doc__:  # `python -OO` removes docstrings
            texts = {name: inspect.cleandoc(entry) for name, entry in entries.items()}
            documented.__doc__ = Template(inspect.cleandoc(text)).substitute(texts)
        return documented

    return fill
