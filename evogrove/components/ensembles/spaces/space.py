"""The members that a search may try."""

import random
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evogrove.components.ensembles.learners.catalogue import at_size, learner_of, shared_fit
from evogrove.components.ensembles.spaces.dimensions import Choice, Dimension, Range
from evogrove.components.ensembles.tree import Member, Step

SCALER, PROCESSOR = "/scaler", "/processor"
"""Names of the dimensions that are not parameters of the classifier."""


@dataclass(frozen=True, eq=False)
class Family:
    """One entry of a search space: an estimator, its `fixed` parameters and its ranges.

    A member has a value for each of the `dimensions`. `share` is how often the family is drawn,
    relative to the others.
    """

    name: str
    fixed: Step
    dimensions: dict[str, Dimension]
    impute: str
    share: float

    def member(self, values: dict[str, Any]) -> Member:
        params = {name: value for name, value in values.items() if name not in (SCALER, PROCESSOR)}
        return Member(
            self.fixed.having(**params), values.get(SCALER), values.get(PROCESSOR), self.impute
        )

    def values(self, member: Member) -> dict[str, Any]:
        return dict(member.classifier.params) | {SCALER: member.scaler, PROCESSOR: member.processor}

    def sample(self, rng: random.Random) -> Member:
        return self.member(
            {name: dimension.sample(rng) for name, dimension in self.dimensions.items()}
        )

    def nudge(self, member: Member, rng: random.Random) -> Member:
        """Return a neighbour of the member, in which one or two values have been moved."""
        if not (names := self.varying):
            return member
        values = self.values(member)
        for name in rng.sample(names, min(len(names), rng.randint(1, 2))):
            values[name] = self.dimensions[name].nudge(values.get(name), rng)
        return self.member(values)

    @cached_property
    def distinct_dimensions(self) -> dict[str, Dimension]:
        """The dimensions without the repeated choices that weight a random draw."""
        return {
            name: Choice(tuple(dict.fromkeys(dimension.values)))
            if isinstance(dimension, Choice)
            else dimension
            for name, dimension in self.dimensions.items()
        }

    @property
    def varying(self) -> list[str]:
        return [
            name
            for name, dimension in self.dimensions.items()
            if not (isinstance(dimension, Choice) and len(dimension.values) == 1)
        ]


@dataclass(frozen=True, eq=False)
class Space:
    """The families of a search, and its `portfolio`: the members to try first, in order."""

    families: tuple[Family, ...]
    portfolio: tuple[Member, ...]

    def sample(self, rng: random.Random) -> Member:
        return rng.choices(self.families, [family.share for family in self.families])[0].sample(rng)

    def family_of(self, member: Member) -> Family:
        """Return the family of the member's class with which it shares most fixed parameters."""
        alike = [family for family in self.families if family.fixed.name == member.classifier.name]
        return max(
            alike, key=lambda family: len(set(family.fixed.params) & set(member.classifier.params))
        )

    def all_sizes(self, member: Member) -> list[Member]:
        """Return the member at every size in its range, since one fit serves them all."""
        sizes = self.family_of(member).dimensions.get(learner_of(member.classifier).size_parameter)
        if not shared_fit(member)[1] or not isinstance(sizes, Range):
            return [member]
        return [
            member,
            *(at_size(member, size) for size in range(int(sizes.low), int(sizes.high) + 1)),
        ]

    def smaller_sizes(self, member: Member) -> list[Member]:
        """Return the member at geometrically spaced sizes, such as numbers of trees, to its own."""
        learner = learner_of(member.classifier)
        size = learner.shared_size(member.classifier)
        if not size:
            return [member]
        rungs = {max(1, round(size / learner.rung_ratio**n)) for n in range(learner.rungs)}
        return [at_size(member, rung) for rung in sorted(rungs)]
