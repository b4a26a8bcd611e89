"""Compiles inner loops with Numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: object) -> Callable[[Callable[..., object]], Any]:
    """Return `njit` with a cache on disk where that is possible."""

    def compile_(function: Callable[..., object]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # there is no folder to cache in
            return njit(**options)(function)

    return compile_
