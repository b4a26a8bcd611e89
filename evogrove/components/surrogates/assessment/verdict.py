"""How far a tree can be trusted, in a few sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from evogrove.components.base.number_text import number_text, percent_text
from evogrove.components.surrogates.assessment.fidelity import FAITHFUL, RELIABLE, Fidelity
from evogrove.components.surrogates.assessment.standing import (
    Check,
    Standing,
    class_checks,
    deciding_check,
)
from evogrove.components.surrogates.assessment.tables import MIN_HELD_OUT_ROWS, typical_miss
from evogrove.components.surrogates.model import Surrogate
from evogrove.components.surrogates.rules import value_text
from evogrove.components.surrogates.tree import leaves

_MAX_LISTED = 6
_MAX_GROWTH = 100


@dataclass(frozen=True)
class Verdict:
    """The findings about a tree on held-out rows. `str` puts them into words.

    `interval` is that of the overall fidelity, and `majority` is the fidelity of a constant
    prediction. `per_class` and `per_leaf` come from `class_table` and `rule_table`. `memorised`
    are the classes that the model seems to predict only for rows that it was trained on.
    For numbers, `spread` is the standard deviation of the model's predictions.
    """

    model: Surrogate
    fidelity: Fidelity
    interval: tuple[float, float]
    majority: Fidelity
    model_is_constant: bool
    per_class: pd.DataFrame
    per_leaf: pd.DataFrame
    memorised: tuple[str, ...] = ()
    spread: float = 0.0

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
        """The classes that the model predicts for no held-out row."""
        held_out = set(self.per_class["class"][self.per_class.rows > 0])
        return [name for name in self._classes if name not in held_out]

    @cached_property
    def standing(self) -> Standing:
        """The verdict in one word. It goes by intervals, so that a row or two cannot reverse it."""
        unnamed = set(self.missing_classes) - set(self.unchecked_classes)
        if unnamed or any(check.outcome == "worse" for check in self._checks):
            return "unfaithful"
        if self.unchecked_classes:
            return "unchecked"
        if self.model_is_constant:
            return "faithful" if self.beats_majority else "unfaithful"
        if len(self.per_leaf) == 1:
            return "unfaithful"
        return "close" if deciding_check(self._checks) or not self.beats_majority else "faithful"

    @cached_property
    def reliable_rules(self) -> pd.DataFrame:
        """The rows of `per_leaf` that are neither weak nor thin."""
        return self.per_leaf[~self.per_leaf.weak & ~self.per_leaf.thin]

    @property
    def reliable_share(self) -> float:
        return float(self.reliable_rules.rows.sum() / self.per_leaf.rows.sum())

    @cached_property
    def _checks(self) -> list[Check]:
        overall = Check(self.fidelity.overall, *self.interval, FAITHFUL)
        return [overall, *class_checks(self.per_class)]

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
            return f"The tree predicts {name} for {_rows(weakest.claimed)}, and the model for none."
        on_recall = (
            f"The tree finds {percent_text(weakest.recall)} of the rows where the model predicts "
            f"{name} ({weakest.found:,} of {weakest.rows:,})"
        )
        if not weakest.claimed:
            return f"{on_recall}."
        precision = percent_text(weakest.precision)
        return f"{on_recall}. When it predicts this class, the model agrees on {precision} of rows."

    @property
    def sentences(self) -> tuple[str, ...]:
        """The verdict, what may be relied on, and then the findings, most important first."""
        if self.model_is_constant and self.beats_majority:
            return ("The model gives every row the same answer, so the tree has no splits.",)
        closeness = self._on_closeness() if self.standing == "close" else ""
        on_fit = self._on_miss() if self.model.classes is None else self.headline
        findings = (on_fit, closeness, *self._on_classes(), *self._on_rules())
        return (self._opening(), " ".join(self._reliance()), *filter(None, findings))

    def __str__(self) -> str:
        return " ".join(self.sentences)

    @cached_property
    def _classes(self) -> list[str]:
        classes = self.model.classes
        return [] if classes is None else list(map(value_text, classes.tolist()))

    def _opening(self) -> str:
        if self.standing == "faithful":
            return "This tree is faithful to the model."
        if self.standing == "unchecked":
            return "These held-out rows cannot show whether this tree is faithful."
        if self.standing == "close":
            scope = self._scope(deciding_check(self._checks))
            return f"It is too close to call whether this tree is faithful {scope}."
        if not self.beats_majority:
            constant = "the mean" if self.model.classes is None else "the commonest answer"
            return (
                "This tree is not faithful to the model: it does no better than always giving "
                f"{constant}."
            )
        failed = next((check for check in self._checks if check.outcome == "worse"), None)
        return f"This tree is not faithful to the model {self._scope(failed)}."

    def _scope(self, check: Check | None) -> str:
        """Name the class that a check is about, unless other checks are in doubt too."""
        in_doubt = [each for each in self._checks if each.outcome != "holds"]
        if check is None or check.of_class is None or len(in_doubt) > 1:
            return "as a whole"
        return f"for {self._named(check.of_class)}"

    def _on_closeness(self) -> str:
        if (check := deciding_check(self._checks)) is None:
            return ""
        about = "" if check.of_class is None else f" for {self._named(check.of_class)}"
        rows, growth = int(self.per_leaf.rows.sum()), max(check.growth_to_settle, 1.1)
        needed = f"Even {_MAX_GROWTH} times as many as these {_rows(rows)} might not settle it."
        if growth <= _MAX_GROWTH:
            needed = (
                f"About {number_text(max(growth * rows, rows + 1), 2)} held-out rows would settle "
                f"it; there are {rows:,}."
            )
        return (
            f"Its fidelity{about} is {check.value:.2f} (95% interval: {check.low:.2f} to "
            f"{check.high:.2f}), and must be at least {check.bar:g}. {needed}"
        )

    def _on_miss(self) -> str:
        miss, spread = (number_text(each, 2) for each in (typical_miss(self.per_leaf), self.spread))
        return (
            f"The tree typically differs from the model by {miss}, against {spread} for always "
            "predicting the mean."
        )

    def _reliance(self) -> Iterator[str]:
        """Say which rules may be relied on, and which may not."""
        table, rules = self.per_leaf, self.reliable_rules
        if len(table) == 1 or (self.standing == "unfaithful" and not self.beats_majority):
            yield "Do not rely on it; ask the model itself."
            return
        if len(rules):
            yield self._on_reliable_rules()
        else:
            yield "No single rule is confirmed by enough rows, so ask the model about any one case."
        if table.weak.any():
            yield f"Do not rely on {_rules(table[table.weak])}."
        if self.model.classes is not None and table.hidden_share.max() > 1 - RELIABLE:
            rule = table.loc[table.hidden_share.idxmax()]
            yield (
                f"Rule {rule.rule} predicts {self._named(rule.prediction)} for "
                f"{percent_text(rule.hidden_share)} of the rows where the model predicts "
                f"{self._named(rule.hides)}."
            )

    def _on_reliable_rules(self) -> str:
        rules = self.reliable_rules
        agreement = (rules.fidelity * rules.rows).sum() / rules.rows.sum()
        finding = f"agrees on {percent_text(agreement)} of them"
        if self.model.classes is None:
            finding = f"typically differs by {number_text(typical_miss(rules), 2)} on them"
        if len(rules) == len(self.per_leaf):
            finding = finding.replace("of them", "of rows").removesuffix(" on them")
            return f"You can rely on each of its rules: the model {finding}."
        covers = "they cover" if len(rules) > 1 else "it covers"
        share = percent_text(self.reliable_share)
        return (
            f"You can rely on {_rules(rules)}: {covers} {share} of rows, and the model {finding}."
        )

    def _on_classes(self) -> Iterator[str]:
        if memorised := [name for name in self.missing_classes if name in self.memorised]:
            yield (
                f"No rule predicts {self._any_of(memorised)}, because the model seems to predict "
                "it only for training rows that it has memorised."
            )
        if missing := [name for name in self.missing_classes if name not in memorised]:
            yield f"No rule predicts {self._any_of(missing)}."
            if len(self._classes) > 2:
                yield "Use `for_class` to explain one class against the rest."
        if self.unchecked_classes:
            yield (
                f"The model never predicts {self._any_of(self.unchecked_classes)} on the held-out "
                "rows, so the tree could not be checked there."
            )

    def _on_rules(self) -> Iterator[str]:
        table = self.per_leaf
        if len(table) == 1:
            return
        if len(weak := table[table.weak]):
            subject = "rules cover" if len(weak) > 1 else "rule covers"
            yield f"The weak {subject} {self._coverage(weak)}."
        if len(untested := table[table.rows < MIN_HELD_OUT_ROWS]):
            yield _on_few_rows(untested, "tested", untested.rows.max(), "held-out")
        if len(thin := table[table.thin].drop(untested.index)):
            sizes = [leaf.rows for leaf in leaves(self.model.tree)]
            yield _on_few_rows(thin, "fitted", max(sizes[n] for n in thin.index), "training")

    def _coverage(self, rules: pd.DataFrame) -> str:
        """Say how much these rules cover, as in "12% of the rows"."""
        if self.model.classes is None:
            whole = "all the probability" if self.model.subject.is_probability else "the rows"
            return f"{percent_text(rules.share.sum())} of {whole}"
        shares = rules.groupby("prediction").share.sum().sort_values(ascending=False)
        return _listed(
            f"{percent_text(share)} of the rows where the tree predicts {self._named(name)}"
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


def _rows(count: int, kind: str = "held-out") -> str:
    return f"{count:,} {kind} {'row' if count == 1 else 'rows'}"


def _on_few_rows(rules: pd.DataFrame, verb: str, most: int, kind: str) -> str:
    """Write a sentence such as "Rule 8 was tested on only 3 held-out rows"."""
    were, only = ("were each", "at most") if len(rules) > 1 else ("was", "only")
    rows = f"{only} {_rows(most, kind)}" if most else f"no {kind} rows"
    return f"{_rules(rules).capitalize()} {were} {verb} on {rows}."


def _listed(items: Iterable[str], conjunction: str = "and", limit: int = _MAX_LISTED) -> str:
    """Join items as in "a, b and c", or as in "a, b and 5 more" if they exceed the `limit`."""
    names = list(items)
    if len(names) > limit:
        names[limit - 1 :] = [f"{len(names) - limit + 1} more"]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
