"""The members that a search may try."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evogrove.components.ensembles.learners.catalogue import at_size, learner_of, shared_fit
from evogrove.components.ensembles.spaces.dimensions import Choice, Dimension, Range
from evogrove.components.ensembles.tree import Member, Step, Tree, members

SCALER, PROCESSOR = "/scaler", "/processor"
"""Names of the dimensions that are not parameters of the classifier."""
_INHERITED_SHARE = 0.01
"""How often an inherited member is drawn if the space has no family of its class."""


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
    """The families of a search, and its `portfolio`: the members to try first, in order.

    A search that starts from an earlier model also has that one's vote, as `inherited`, and the
    members that its search `tried`, most useful first.
    """

    families: tuple[Family, ...]
    portfolio: tuple[Member, ...]
    inherited: Tree | None = None
    tried: tuple[Member, ...] = ()

    def inheriting(self, tree: Tree | None, tried: tuple[Member, ...]) -> "Space":
        """Add an earlier search's vote and trials, and a family for each member that lacks one."""
        extra_families = tuple(
            Family(
                str(member),
                member.classifier,
                {SCALER: Choice((member.scaler,)), PROCESSOR: Choice((member.processor,))},
                member.impute,
                _INHERITED_SHARE,
            )
            for member in (members(tree) if tree else ())
            if not self.has_class_of(member)
        )
        known = tuple(filter(self.has_class_of, tried))
        return Space((*self.families, *extra_families), self.portfolio, tree, known)

    def only(self, wanted: Callable[[Step], bool]) -> "Space":
        """Keep the families and the portfolio's members whose estimator is `wanted`."""
        families = tuple(family for family in self.families if wanted(family.fixed))
        portfolio = tuple(member for member in self.portfolio if wanted(member.classifier))
        return Space(families, portfolio, self.inherited, self.tried)

    def has_class_of(self, member: Member) -> bool:
        return any(family.fixed.name == member.classifier.name for family in self.families)

    def at_full_size(self, member: Member) -> Member:
        """Undo a member's early stopping: give it the size that its family starts from."""
        size = shared_fit(member)[1]
        most = self.family_of(member).fixed.get(learner_of(member.classifier).size_parameter, 0)
        return at_size(member, max(size, most)) if size else member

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
