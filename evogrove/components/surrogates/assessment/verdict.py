"""How far a tree can be trusted, in a few sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from evogrove.components.base.number_text import percent_text
from evogrove.components.surrogates.assessment.fidelity import Fidelity
from evogrove.components.surrogates.assessment.tables import RELIABLE
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import value_text

FAITHFUL = 0.9
"""The least overall fidelity of a faithful tree."""
_MIN_CLASS_ROWS = 15
"""If a class has fewer held-out rows, a tree only "looks" faithful."""
_MAX_LISTED = 6


@dataclass(frozen=True)
class Verdict:
    """The findings about a tree on held-out rows. `str` puts them into words.

    `lower_bound` is the low end of the overall fidelity's interval, and `majority` is the fidelity
    of a constant prediction. `per_class` and `per_leaf` come from `class_table` and `rule_table`.
    `among_best` says that the search found no clearly better tree.
    """

    model: Surrogate
    fidelity: Fidelity
    lower_bound: float
    majority: Fidelity
    model_is_constant: bool
    per_class: pd.DataFrame
    per_leaf: pd.DataFrame
    among_best: bool

    @property
    def beats_majority(self) -> bool:
        """Whether the tree beats a constant prediction, or matches a model that is constant."""
        if self.model_is_constant:
            return self.fidelity.overall == 1
        return self.fidelity.beats(self.majority)

    @cached_property
    def missing_classes(self) -> list[str]:
        """The model's classes that no rule predicts."""
        predicted = set(self.per_leaf.prediction)
        return [name for name in self._classes if name not in predicted]

    @cached_property
    def unchecked_classes(self) -> list[str]:
        """The model's classes that it predicts for no held-out row."""
        held_out = set(self.per_class["class"][self.per_class.rows > 0])
        return [name for name in self._classes if name not in held_out]

    @property
    def faithful(self) -> bool:
        return self._scores_well and self.beats_majority and not self.unchecked_classes

    @property
    def _scores_well(self) -> bool:
        high = self.fidelity.overall >= FAITHFUL and self.fidelity.weakest >= RELIABLE
        return high and not self.missing_classes

    @cached_property
    def weakest(self) -> pd.Series | None:
        """The row of `per_class` with the lowest fidelity. The larger class wins a tie."""
        ranked = self.per_class.sort_values(["fidelity", "rows"], ascending=[True, False])
        return ranked.iloc[0] if len(ranked) else None

    @property
    def headline(self) -> str:
        """A sentence on the weakest class. It is empty for a perfect tree, and for numbers."""
        weakest = self.weakest
        if weakest is None or weakest.fidelity == 1:
            return ""
        name = self._named(weakest["class"])
        if not weakest.rows:
            return f"It says {name} for {_rows(weakest.claimed)}, and the model for none of them."
        on_recall = (
            f"It finds {percent_text(weakest.recall)} of the rows where the model says {name} "
            f"({weakest.found:,} of {weakest.rows:,})"
        )
        if not weakest.claimed:
            return f"{on_recall}."
        precision = percent_text(weakest.precision)
        return f"{on_recall}; where the tree says so, the model agrees on {precision}."

    def __str__(self) -> str:
        if self.model_is_constant and self.beats_majority:
            return "The model gives every row the same answer, so no split was worth making."
        sentences = (self._opening(), self.headline, *self._on_classes(), *self._on_rules())
        return " ".join(filter(None, sentences))

    @cached_property
    def _classes(self) -> list[str]:
        classes = self.model.classes
        return [] if classes is None else list(map(value_text, classes.tolist()))

    @property
    def _unfaithful(self) -> str:
        """The start of a sentence that says what is wrong with the tree."""
        if self.among_best:
            return "No small tree found is faithful to this model: this one"
        return "This tree is not faithful to the model: it"

    def _opening(self) -> str:
        if self._scores_well and self.unchecked_classes:
            return "These held-out rows cannot show whether this tree is faithful."
        if not self.beats_majority:
            constant = "the mean" if self.model.classes is None else "the commonest answer"
            return f"{self._unfaithful} does no better than always giving {constant}."
        if not self.faithful:
            return f"{self._unfaithful} is a rough sketch."
        if self.lower_bound < FAITHFUL:
            return f"This tree looks faithful, though its true fidelity may be under {FAITHFUL:g}."
        rare = self.per_class[self.per_class.rows < _MIN_CLASS_ROWS]
        if len(rare):
            rarest = rare.loc[rare.rows.idxmin()]
            return (
                f"This tree looks faithful, though the model says {self._named(rarest['class'])} "
                f"for only {_rows(rarest.rows)}."
            )
        return "This tree is faithful to the model."

    def _on_classes(self) -> Iterator[str]:
        if self.missing_classes:
            sentence = f"No rule says {self._any_of(self.missing_classes)}"
            if len(self._classes) > 2:
                sentence += "; --for-class explains one class against the rest"
            yield f"{sentence}."
        if self.unchecked_classes:
            yield (
                f"The model says {self._any_of(self.unchecked_classes)} for no held-out row, so "
                "that is unchecked."
            )

    def _on_rules(self) -> Iterator[str]:
        table = self.per_leaf
        if len(table) == 1:
            return
        if table.weak.any():
            weak = table[table.weak]
            yield f"Do not rely on {_rules(weak)} ({self._coverage(weak)})."
        if self.model.classes is not None and table.hidden_share.max() > 1 - RELIABLE:
            rule = table.loc[table.hidden_share.idxmax()]
            yield (
                f"Rule {rule.rule} says {self._named(rule.prediction)} for "
                f"{percent_text(rule.hidden_share)} of the rows where the model says "
                f"{self._named(rule.hides)}."
            )
        if table.thin.any():
            yield f"Few rows bear out {_rules(table[table.thin])}."

    def _coverage(self, rules: pd.DataFrame) -> str:
        """Say how much these rules cover, as in "12% of the rows"."""
        if self.model.classes is None:
            whole = "all the probability" if self.model.subject.is_probability else "the rows"
            return f"{percent_text(rules.share.sum())} of {whole}"
        shares = rules.groupby("prediction").share.sum().sort_values(ascending=False)
        return _listed(
            f"{percent_text(share)} of the rows that the tree calls {self._named(name)}"
            for name, share in shares.head(2).items()
        )

    def _any_of(self, classes: list[str]) -> str:
        return _listed(map(self._named, classes), "or")

    def _named(self, name: object) -> str:
        if name not in self._classes:
            return "a class that the tree never saw"
        return self.model.subject.named(name)


def _rules(table: pd.DataFrame) -> str:
    noun = "rules" if len(table) > 1 else "rule"
    return f"{noun} {_listed(map(str, table.rule), limit=len(table))}"


def _rows(count: int) -> str:
    return f"{count:,} held-out {'row' if count == 1 else 'rows'}"


def _listed(items: Iterable[str], conjunction: str = "and", limit: int = _MAX_LISTED) -> str:
    """Join items as in "a, b and c", or as in "a, b and 5 more" if they exceed the `limit`."""
    names = list(items)
    if len(names) > limit:
        names[limit - 1 :] = [f"{len(names) - limit + 1} more"]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
