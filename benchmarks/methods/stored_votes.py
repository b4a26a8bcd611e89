"""Votes over stored predictions, which cost no fit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

from evogrove.components.ensembles.calibration import fit_final_calibration
from evogrove.components.ensembles.search import selection


@dataclass
class StoredSet:
    """`validation` and `test` are by candidate, of shape (rows, width)."""

    y: np.ndarray
    y_test: np.ndarray
    validation: dict[str, np.ndarray]
    test: dict[str, np.ndarray]

    @classmethod
    def of(cls, folder: Path) -> "StoredSet":
        files = {path.stem: dict(np.load(path)) for path in sorted(folder.glob("*.npz"))}
        any_one = next(iter(files.values()))
        known = (any_one["y_test"] >= 0) | (any_one["y"].dtype.kind == "f")
        return cls(
            any_one["y"],
            any_one["y_test"][known],
            {name: file["validation"] for name, file in files.items()},
            {name: file.get("averaged", file["refitted"])[known] for name, file in files.items()},
        )

    def error(self, y: np.ndarray, predictions: np.ndarray) -> float:
        """TabArena's."""
        if predictions.shape[1] == 1:
            return float(np.sqrt(np.mean((predictions[:, 0] - y) ** 2)))
        if predictions.shape[1] == 2:
            return float(1 - roc_auc_score(y, predictions[:, 1]))
        return float(-np.log(predictions[np.arange(len(y)), y] + 1e-15).mean())

    def vote(self, names: list[str], ridge: float = 0.5) -> tuple[float, float]:
        """The errors on the validation and on the test rows of the searches' soft vote."""
        names = [name for name in names if name in self.test]
        held, test = (np.array([side[n] for n in names]) for side in (self.validation, self.test))
        counts = self.counts(held, self.y, ridge)
        held, test = (np.tensordot(counts / counts.sum(), side, 1) for side in (held, test))
        if held.shape[1] > 2:
            calibration = fit_final_calibration(held, self.y, np.ones(len(held)), averaged=True)
            held, test = calibration.apply(held), calibration.apply(test)
        return self.error(self.y, held), self.error(self.y_test, test)

    def counts(self, held: np.ndarray, y: np.ndarray, ridge: float) -> np.ndarray:
        truth = y[:, None] if held.shape[2] == 1 else np.eye(held.shape[2])[y]
        price = ridge * ((held - truth) ** 2).sum(axis=2).mean(axis=1).min() / len(y) ** 0.5
        return selection.by_squared_error(held, truth, np.ones(len(y)), price)

    def stack(self, names: list[str]) -> tuple[float, float]:
        """The test errors of a linear second layer, and of that only if it beats the vote in a
        cross-validation of their own."""
        names = [name for name in names if name in self.test]
        held, test = (np.array([side[n] for n in names]) for side in (self.validation, self.test))
        stacked, voted = np.zeros((2, *held.shape[1:]))
        for fitted, judged in KFold(5, shuffle=True, random_state=0).split(self.y):
            stacked[judged] = _second_layer(held[:, fitted], self.y[fitted], held[:, judged])
            counts = self.counts(held[:, fitted], self.y[fitted], 0.5)
            voted[judged] = np.tensordot(counts / counts.sum(), held[:, judged], 1)
        error = self.error(self.y_test, _second_layer(held, self.y, test))
        better = self.error(self.y, stacked) < self.error(self.y, voted)
        return error, error if better else self.vote(names)[1]


def _second_layer(held: np.ndarray, y: np.ndarray, asked: np.ndarray) -> np.ndarray:
    if held.shape[2] == 1:
        return LinearRegression().fit(np.hstack(held), y).predict(np.hstack(asked))[:, None]
    logs, asked_logs = (np.log(np.hstack(side) + 1e-4) for side in (held, asked))
    model = LogisticRegression(C=0.03, max_iter=1000).fit(logs, y)
    shares = np.zeros(asked.shape[1:])
    shares[:, model.classes_] = model.predict_proba(asked_logs)
    return shares
