"""How far a tree can be trusted, in a few sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from evogrove.components.base.number_text import percent_text
from evogrove.components.surrogates.assessment.fidelity import Fidelity
from evogrove.components.surrogates.assessment.tables import OTHER_CLASS, RELIABLE
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import value_text

FAITHFUL = 0.9
_SURE_CLASS_ROWS = 15
_MOST_NAMED = 6


@dataclass(frozen=True)
class Verdict:
    """`lowest` ends the interval of the overall fidelity; the tables are those of `judging`.
    A tree is `among_best` if no better one is known."""

    model: Surrogate
    fidelity: Fidelity
    lowest: float
    majority: Fidelity
    one_answer: bool
    per_class: pd.DataFrame
    per_leaf: pd.DataFrame
    among_best: bool

    @property
    def beats_majority(self) -> bool:
        """Or matches it, where the model itself has one answer."""
        if self.one_answer:
            return self.fidelity.overall == 1
        return self.fidelity.beats(self.majority)

    @cached_property
    def missing_classes(self) -> list[str]:
        """Those of the model that no rule names."""
        named = set(self.per_leaf.prediction)
        return [name for name in self._classes if name not in named]

    @cached_property
    def unchecked_classes(self) -> list[str]:
        """Those of the model that it gives no held-out row."""
        held_out = set(self.per_class["class"][self.per_class.rows > 0])
        return [name for name in self._classes if name not in held_out]

    @property
    def faithful(self) -> bool:
        return self._close and self.beats_majority and not self.unchecked_classes

    @property
    def _close(self) -> bool:
        close = self.fidelity.overall >= FAITHFUL and self.fidelity.weakest >= RELIABLE
        return close and not self.missing_classes

    @cached_property
    def weakest(self) -> pd.Series | None:
        """Its row of `per_class`; of equals, the one with most rows."""
        ranked = self.per_class.sort_values(["fidelity", "rows"], ascending=[True, False])
        return ranked.iloc[0] if len(ranked) else None

    @property
    def headline(self) -> str:
        """About the weakest class; empty if the tree makes no mistake, or gives numbers."""
        if (weakest := self.weakest) is None or weakest.fidelity == 1:
            return ""
        name = self._named(weakest["class"])
        if not weakest.rows:
            return f"It says {name} for {_rows(weakest.claimed)}, and the model for none of them."
        found = (
            f"It finds {percent_text(weakest.recall)} of the rows where the model says {name} "
            f"({weakest.found:,} of {weakest.rows:,})"
        )
        if not weakest.claimed:
            return f"{found}."
        agreeing = percent_text(weakest.precision)
        return f"{found}; where the tree says so, the model agrees on {agreeing}."

    def __str__(self) -> str:
        if self.one_answer and self.beats_majority:
            return "The model gives every row the same answer, so no split was worth making."
        sentences = (self._opening(), self.headline, *self._on_classes(), *self._on_rules())
        return " ".join(filter(None, sentences))

    @property
    def _classes(self) -> list[str]:
        classes = self.model.classes
        return [] if classes is None else list(map(value_text, classes.tolist()))

    @property
    def _unfaithful(self) -> str:
        if self.among_best:
            return "No small tree found is faithful to this model: this one"
        return "This tree is not faithful to the model: it"

    def _opening(self) -> str:
        if self._close and self.unchecked_classes:
            return "These held-out rows cannot show whether this tree is faithful."
        if not self.beats_majority:
            constant = "the mean" if self.model.classes is None else "the commonest answer"
            return f"{self._unfaithful} does no better than always giving {constant}."
        if not self.faithful:
            return f"{self._unfaithful} is a rough sketch."
        if self.lowest < FAITHFUL:
            return f"This tree looks faithful, though its true fidelity may be under {FAITHFUL:g}."
        if len(few := self.per_class[self.per_class.rows < _SURE_CLASS_ROWS]):
            rarest = few.loc[few.rows.idxmin()]
            return (
                f"This tree looks faithful, though the model says {self._named(rarest['class'])} "
                f"for only {_rows(rarest.rows)}."
            )
        return "This tree is faithful to the model."

    def _on_classes(self) -> Iterator[str]:
        if self.missing_classes:
            remedy = "; --for-class explains one class against the rest" * (len(self._classes) > 2)
            yield f"No rule says {_listed(map(self._named, self.missing_classes), 'or')}{remedy}."
        if unseen := self.unchecked_classes:
            yield (
                f"The model says {_listed(map(self._named, unseen), 'or')} for no held-out row, so "
                "that is unchecked."
            )

    def _on_rules(self) -> Iterator[str]:
        table = self.per_leaf
        if len(table) == 1:
            return
        if len(weak := table[table.weak]):
            if self.model.classes is None:
                whole = "all the probability" if self.model.subject.is_probability else "the rows"
                weight = f"{percent_text(weak.share.sum())} of {whole}"
            else:
                shares = weak.groupby("prediction").share.sum().sort_values(ascending=False)
                weight = _listed(
                    f"{percent_text(share)} of the rows that the tree calls {self._named(name)}"
                    for name, share in shares.head(2).items()
                )
            yield f"Do not rely on {_rules(weak)} ({weight})."
        if "hides" in table and table.hidden_share.max() > 1 - RELIABLE:
            rule = table.loc[table.hidden_share.idxmax()]
            yield (
                f"Rule {rule.rule} says {self._named(rule.prediction)} for "
                f"{percent_text(rule.hidden_share)} of the rows where the model says "
                f"{self._named(rule.hides)}."
            )
        if len(thin := table[table.thin]):
            yield f"Few rows bear out {_rules(thin)}."

    def _named(self, name: object) -> str:
        return (
            "a class that the tree never saw"
            if name == OTHER_CLASS
            else self.model.subject.named(name)
        )


def _rules(table: pd.DataFrame) -> str:
    return f"rule{'s' * (len(table) > 1)} {_listed(map(str, table.rule), most=len(table))}"


def _rows(count: int) -> str:
    return f"{count:,} held-out row{'s' * (int(count) != 1)}"


def _listed(items: Iterable[str], word: str = "and", most: int = _MOST_NAMED) -> str:
    names = list(items)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
