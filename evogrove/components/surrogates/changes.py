"""How a tree's rules differ from those of an earlier tree: kept, moved, added and dropped."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import Rule, Turn, paths_to_leaves, rules, value_text
from evogrove.components.surrogates.tree import Among, Below
from evogrove.components.tables.expression_text import expression_text
from evogrove.components.tables.glossary import with_glossary
from evogrove.components.tables.schema import Schema


class Pair(NamedTuple):
    then: Rule
    now: Rule

    @property
    def was(self) -> str:
        """The earlier rule, less the conditions and the answer that the new one shares."""
        differing = [each for each in self.then.conditions if each not in self.now.conditions]
        if value_text(self.then.prediction) != value_text(self.now.prediction):
            differing.append(f"the answer {value_text(self.then.prediction)}")
        return " and ".join(differing) or str(self.then)


@dataclass(frozen=True)
class RuleChanges:
    """A tree's rules beside an earlier tree's.

    Attributes
    ----------
    kept : pairs of rules with the same conditions and the same answer
    moved : pairs that ask the same questions, with other thresholds, categories or answers, or
        of which the new rule asks some more and gives the same answer
    added, dropped : the rules that only the new tree has, and only the earlier one
    """

    kept: list[Pair]
    moved: list[Pair]
    added: list[Rule]
    dropped: list[Rule]

    @classmethod
    def between(cls, earlier: Surrogate, model: Surrogate) -> "RuleChanges":
        old, new = list(_keyed(earlier)), list(_keyed(model))
        kept: list[Pair] = []
        moved: list[Pair] = []
        for pairs, matches in ((kept, _is_same), (moved, _asks_the_same), (moved, _is_narrowed)):
            for now in list(new):
                if then := next((each for each in old if matches(each, now)), None):
                    pairs.append(Pair(then.rule, now.rule))
                    old.remove(then)
                    new.remove(now)
        moved.sort(key=lambda pair: pair.now.number)
        return cls(kept, moved, [each.rule for each in new], [each.rule for each in old])

    @property
    def unchanged(self) -> bool:
        return not (self.moved or self.added or self.dropped)

    @property
    def summary(self) -> str:
        """A phrase such as "the rules are unchanged", or one that counts the changes."""
        if self.unchanged:
            return "the rules are unchanged"
        counts = [f"{len(found)} {kind}" for kind, found in vars(self).items() if found]
        return f"the rules have changed: {', '.join(counts)}"

    @property
    def lines(self) -> list[str]:
        """A line for each rule, with those that changed first. It is empty if none did."""
        if self.unchanged:
            return []
        return [
            *(f"Moved, rule {p.now.number}: {p.now} (was: {p.was})" for p in self.moved),
            *(f"Added, rule {rule.number}: {rule}" for rule in self.added),
            *(f"Dropped, earlier rule {rule.number}: {rule}" for rule in self.dropped),
            *(f"Kept, rule {now.number}: {now}" for _, now in self.kept),
        ]


class _Keyed(NamedTuple):
    """A rule with its tests by name, and with only their questions, without the cuts."""

    rule: Rule
    turns: frozenset[Hashable]
    questions: frozenset[Hashable]
    answer: str


def _keyed(model: Surrogate) -> Iterator[_Keyed]:
    by_real_names = with_glossary(model.schema, {})
    for rule, (path, _) in zip(rules(model), paths_to_leaves(model.tree), strict=True):
        turns = [_named(turn, by_real_names) for turn in path]
        questions = frozenset(question for question, _ in turns)
        yield _Keyed(rule, frozenset(turns), questions, value_text(rule.prediction))


def _is_same(then: _Keyed, now: _Keyed) -> bool:
    same_words = set(then.rule.conditions) == set(now.rule.conditions)
    return (then.turns == now.turns or same_words) and then.answer == now.answer


def _asks_the_same(then: _Keyed, now: _Keyed) -> bool:
    return then.questions == now.questions


def _is_narrowed(then: _Keyed, now: _Keyed) -> bool:
    return then.turns < now.turns and then.answer == now.answer


def _named(turn: Turn, schema: Schema) -> tuple[Hashable, Hashable]:
    """Give a turn's question and its cut by name, so that two schemas can be compared."""
    test, branch = turn
    if isinstance(test, Below):
        return (expression_text(test.expression, schema), branch), (test.threshold, test.missing)
    feature = schema.features[test.feature]
    if not isinstance(test, Among):
        return (feature.name, branch), feature.categories[branch]
    names = frozenset(feature.categories[code] for code in test.codes if code >= 0)
    return (feature.name, branch), (names, test.missing)
