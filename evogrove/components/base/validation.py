"""Checks on settings. An error names the setting, what is allowed and what was given.

The checks on numbers accept None, which stands for a default.
"""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from evogrove.components.base.errors import InputError, SettingError, quoted_list


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    if value not in list(allowed):
        raise SettingError(name, f"must be one of {quoted_list(allowed)}, not {value!r}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise SettingError(name, f"must be a whole number of at least {least}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise SettingError(name, f"must be a number above 0, not {value!r}.")


def check_share(name: str, value: object, ends: bool = True) -> None:
    """Require a number between 0 and 1. If `ends` is true, 0 and 1 themselves are allowed."""
    within = isinstance(value, Real) and (0 < float(value) < 1 or (ends and value in (0, 1)))
    if value is not None and not within:
        allowed = "from 0 to 1" if ends else "between 0 and 1, such as 0.9"
        raise SettingError(name, f"must be a number {allowed}, not {value!r}.")


def draw_seed(random_state: int | np.random.RandomState | None) -> int:
    """Draw the one seed of a fit. None takes fresh entropy, not NumPy's global generator."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if isinstance(random_state, Integral) and not 0 <= int(random_state) < 2**32:
        raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {random_state}.")
    if not isinstance(random_state, np.random.RandomState):
        random_state = np.random.RandomState(random_state)
    return int(random_state.randint(2**31 - 1))
