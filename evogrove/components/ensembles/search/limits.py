"""Limits on a finished model's latency and size, and which votes are expected to keep them."""

import math
from collections.abc import Iterable

import numpy as np

from evogrove.components.base.errors import SettingError
from evogrove.components.base.number_text import number_text
from evogrove.components.ensembles.members.cache import MemberCache
from evogrove.components.ensembles.members.footprint import Footprint
from evogrove.components.ensembles.tree import Member

_LATENCY_MARGIN = 0.85
"""A vote aims at this share of the latency limit, since timings vary from run to run."""


class ServingLimits:
    """Estimates a vote's footprint as the sum of its members' and a `base`.

    The base is what every model needs, such as the time to read a row.
    """

    def __init__(self, max_latency: float | None, max_size: float | None, base: Footprint) -> None:
        self._limits = np.array([max_latency or math.inf, max_size or math.inf])
        self._base = base

    def share_of(self, footprint: Footprint) -> float:
        """Give the share of the tighter limit that a footprint takes up."""
        return float((footprint / self._limits).max())

    def cheapest(self, cache: MemberCache) -> Member:
        return min(cache, key=lambda member: self.share_of(cache[member].footprint))

    def estimate(self, members: Iterable[Member], cache: MemberCache) -> Footprint:
        footprints = [self._base, *(cache[member].footprint for member in members)]
        return Footprint(*np.sum(footprints, axis=0).tolist())

    def holds(self, footprint: Footprint, n_members: int) -> bool:
        """Tell whether a model keeps the limits. A lone member needs no margin."""
        margins = np.array([_LATENCY_MARGIN if n_members > 1 else 1.0, 1.0])
        return bool((footprint <= margins * self._limits).all())

    def unmet(self, least: Footprint) -> SettingError:
        """Return the error to raise when even the cheapest model breaks a limit."""
        position = int((least / self._limits).argmax())
        setting, unit = (("max_latency", "ms"), ("max_size", "MB"))[position]
        return SettingError(
            setting,
            f"is {self._limits[position]:g} {unit}, and the least that is possible here is about "
            f"{number_text(least[position], 3)} {unit}. Raise it.",
        )
