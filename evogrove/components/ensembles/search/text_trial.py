"""Decides before a search whether a sentence encoder is affordable, and whether it pays.

Two quick members are cross-validated on a sample, with the embeddings and without. Only if they
do better with them are the other rows' texts encoded.
"""

import time
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from evogrove.components.base.budget import Budget
from evogrove.components.base.errors import quoted_list
from evogrove.components.ensembles.members.learnt import LearntFeatures
from evogrove.components.ensembles.members.training_data import TrainingData
from evogrove.components.ensembles.spaces.loading import can_load
from evogrove.components.ensembles.tree import Member, Step
from evogrove.components.tables.encoder import Encoder
from evogrove.components.tables.parsing.cells import MISSING_TEXT, category_text
from evogrove.components.tables.parsing.numbers import factorize
from evogrove.components.tables.schema import Schema
from evogrove.components.tables.splitting import evenly_spaced

_PLANNED_SHARE, _LARGEST_SHARE = 0.7, 0.85
"""The share of the budget that encoding may be expected to take, and that at which it ends."""
_TRIAL_SHARE = 0.1
_LATENCY_SHARE = 0.5
_TIMED_TEXTS = 40
_TEXTS_AT_ONCE = 64
_TRIAL_ROWS = 5000
_STANDARD_ERRORS = 1.0
_BOOSTER = {
    "n_estimators": 100,
    "num_leaves": 16,
    "min_child_samples": 5,
    "colsample_bytree": 0.6,
    "max_bin": 63,
    "extra_trees": True,
}


class Choice(NamedTuple):
    """The columns to embed, and a `note` on why. It is `cut_short` if a limit ruled some out."""

    columns: Sequence[str]
    note: str
    cut_short: bool = False


@dataclass
class TextTrial:
    """An `encoder` on trial for the `frame` that is encoded in `data`, with so many `threads`."""

    encoder: Encoder
    data: TrainingData
    frame: pd.DataFrame
    budget: Budget
    threads: int

    def __post_init__(self) -> None:
        assert self.data.schema
        self._schema: Schema = self.data.schema
        names = [column.name for column in self._schema.used if any(column.slots)]
        self._texts = {name: _distinct(self.frame[name]) for name in names}
        # A job goes on to score its test rows, and may refit on them all.
        self.encoder.make_room(2 * sum(map(len, self._texts.values())))

    def choose(self, max_latency: float | None, max_size: float | None) -> Choice:
        unused = f"The text model {self.encoder.name} is not used"
        if not self._texts:
            return Choice((), f"{unused}: no column is read as text. Name one in `text`.", True)
        if max_size and (size := self.encoder.megabytes) >= max_size:
            return Choice((), f"{unused}: it takes {size:.3g} MB. Raise `max_size`.", True)
        names, remedy = self._affordable(max_latency)
        if not names:
            return Choice((), f"{unused}. {remedy}", True)
        rows = np.unique(np.concatenate([side for fold in self.data.folds for side in fold]))
        rows = rows[evenly_spaced(len(rows), _TRIAL_ROWS)]
        too_slow = Choice((), f"{unused}: encoding ran out of time. Raise `time_budget`.", True)
        if not self._encode(_distinct(self.frame[name].iloc[rows]) for name in names):
            return too_slow
        gain, pays = self._gain(names, rows)
        change = f"{abs(gain):.1%} {'lower' if gain >= 0 else 'higher'}"
        found = f"In a trial on {quoted_list(names)}, the squared error was {change} with it"
        if not pays:
            note = f"{unused}. {found}, which is no sure gain. {remedy}"
            return Choice((), note.strip(), bool(remedy))
        if not self._encode(self._texts[name] for name in names):
            return too_slow
        note = f"The model carries the text model {self.encoder.name}. {found}. {remedy}"
        return Choice(names, note.strip(), bool(remedy))

    def keep(self, names: Iterable[str], reason: str) -> Choice:
        """Embed the columns that an earlier search chose, however long that takes."""
        names = [name for name in names if name in self._texts]
        self._encode((self._texts[name] for name in names), hurried=False)
        verb = f"reads {quoted_list(names)}" if names else "is not used"
        return Choice(names, f"The text model {self.encoder.name} {verb}, as in {reason}.")

    def embedded(self, names: Sequence[str], rows: np.ndarray | None = None) -> TrainingData:
        """Return the data with these columns' embeddings. If `rows` are given, the others are 0."""
        schema = self._schema.embedding(self.encoder, names)
        if rows is None:
            X = schema.encode(self.frame, np.float32)
        else:
            X = np.zeros((len(self.frame), len(schema.features)), np.float32)
            X[rows] = schema.encode(self.frame.iloc[rows], np.float32)
        counts = schema.category_counts
        learnt = LearntFeatures.needed(counts, schema.texts, self.data.seed)
        return replace(self.data, X=X, category_counts=counts, schema=schema, learnt=learnt)

    def _affordable(self, max_latency: float | None) -> tuple[list[str], str]:
        """Take the quickest columns that the limits allow, and say what the others would need."""
        each = {name: self._seconds_per_text(texts) for name, texts in self._texts.items()}
        whole = {name: each[name] * len(self._texts[name]) / self.threads for name in each}
        names, seconds, latency = [], self.budget.elapsed, 0.0
        for name in sorted(whole, key=whole.__getitem__):
            seconds += whole[name] / _PLANNED_SHARE
            latency += 1000 * each[name] / _LATENCY_SHARE
            if seconds <= self.budget.seconds and latency <= (max_latency or np.inf):
                names.append(name)
        needs = [f"a `time_budget` of about {seconds:,.0f} s"] * (seconds > self.budget.seconds)
        needs += [f"a `max_latency` of about {latency:.2g} ms"] * (
            latency > (max_latency or np.inf)
        )
        left = [name for name in each if name not in names]
        remedy = f"To encode {quoted_list(left)} would need {' and '.join(needs)}." if left else ""
        return [name for name in each if name in names], remedy

    def _seconds_per_text(self, texts: list[str]) -> float:
        by_length = sorted(texts, key=len)
        middles = (np.arange(_TIMED_TEXTS) + 0.5) * len(texts) // _TIMED_TEXTS
        sample = [by_length[n] for n in np.unique(middles.astype(int))] if texts else []
        started = time.perf_counter()
        for text in sample:
            self.encoder.vector(text)
        return (time.perf_counter() - started) / max(len(sample), 1)

    def _encode(self, columns: Iterable[list[str]], hurried: bool = True) -> bool:
        """Have the encoder remember the texts, and tell whether there was time for all."""
        texts = self.encoder.unknown(text for column in columns for text in column)
        with ThreadPoolExecutor(self.threads) as pool:
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                if hurried and self.budget.elapsed > _LARGEST_SHARE * self.budget.seconds:
                    return False
                list(pool.map(self.encoder.vector, texts[start : start + _TEXTS_AT_ONCE]))
        return True

    def _gain(self, names: list[str], rows: np.ndarray) -> tuple[float, bool]:
        """Return the share of the loss that the embeddings remove, and if that is beyond chance."""
        rivals = (replace(self.data), self.embedded(names, rows))
        deadline = self.budget.elapsed + _TRIAL_SHARE * self.budget.seconds
        losses: list[np.ndarray] = []
        for number, fold in enumerate(self.data.folds):
            train, held = (side[np.isin(side, rows)] for side in fold)
            if len(train) and len(held) and not (losses and self.budget.elapsed > deadline):
                losses.append(np.array([_losses(data, train, held, number) for data in rivals]))
        if not losses:
            return 0.0, False
        without, with_it = np.hstack(losses)
        gains = without - with_it
        pays = gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
        return float(gains.mean() / max(without.mean(), 1e-12)), bool(pays)


def _distinct(cells: pd.Series) -> list[str]:
    texts = dict.fromkeys(map(category_text, factorize(cells)[1]))
    return [text for text in texts if text not in MISSING_TEXT]


def _losses(data: TrainingData, train: np.ndarray, held: np.ndarray, fold: int) -> np.ndarray:
    """Return each held row's weighted squared error, for the mean of a line and a booster."""
    if data.target.labels is None:
        line, booster = Step.of("sklearn.linear_model.Ridge", {"alpha": 30.0}), "LGBMRegressor"
    else:
        line = Step.of("sklearn.linear_model.LogisticRegression", {"C": 0.03})
        booster = "LGBMClassifier"
    members = [Member(line, "standard")]
    if can_load("lightgbm"):
        members.append(Member(Step.of(f"lightgbm.{booster}", _BOOSTER)))
    # A library's threads would not survive the fork of the search's workers.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        fits = [data.fit(member, train, fold) for member in members]
        scores = np.mean([fit.scores(data.prepared(fit, held, fold)) for fit in fits], axis=0)
    squares = ((scores - data.target.truth(data.y[held])) ** 2).sum(axis=1)
    return np.asarray(squares if data.loss_weights is None else squares * data.loss_weights[held])
