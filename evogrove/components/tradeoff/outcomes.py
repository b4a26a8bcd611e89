"""Applies a model's calibration and decision to its white box's numbers, for display."""

import numpy as np

from evogrove.components.ensembles.model import ClassEnsemble
from evogrove.components.ensembles.words import decision_of
from evogrove.components.surrogates.subject import Subject


class Outcomes:
    """Describes the predictions of a model that has one member.

    The arrays that it takes have a column for each class that the member saw in training.
    If the `label` is given, each class is named with it, as in "churn = yes".
    """

    def __init__(self, model: ClassEnsemble, label: str | None = None) -> None:
        [self._fitted] = model.originals.values()
        self._model = model
        self._positive = model.decision.positive
        self._named = Subject(label).named
        self.names = list(map(self._named, model.target.names))
        self.classes = [self.names[code] for code in self._fitted.seen]

    @property
    def decision(self) -> str:
        """A sentence on how a probability becomes a label."""
        return f"The model {decision_of(self._model, self._named)}."

    @property
    def from_points(self) -> str:
        """The sentences on how a sum of `points` becomes a probability and a label."""
        if len(self.classes) == 2:
            positive = self.classes[self._positive]
            return f"The probability of {positive} is 1 / (1 + exp(−sum)). {self.decision}"
        return f"A class's probability is its exp(sum), as a share of all classes'. {self.decision}"

    def columns(self, scores: np.ndarray, rows: np.ndarray) -> dict[str, list[str] | np.ndarray]:
        """Return a table's outcome columns, for rules with these raw `scores` and row counts."""
        model, names = self._model, self.names
        probabilities = model.calibrated(self._fitted.coding.decode(scores))
        predicted = model.decision.apply(probabilities)
        if len(names) == 2:
            heading = f"probability of {names[self._positive]}"
            shown = probabilities[:, self._positive]
        else:
            heading = "probability"
            shown = probabilities[np.arange(len(predicted)), predicted]
        return {
            "prediction": [names[code] for code in predicted],
            heading: significant(shown, 3),
            "training rows": rows.round().astype(int),
        }

    def points(self, logits: np.ndarray, constant: bool = False) -> dict[str, np.ndarray]:
        """Calibrate additive terms of the classes' logits, and return them by column heading.

        The `constant` term also gets the calibration's offsets. Two classes need only one column:
        the log-odds of the positive class.
        """
        if calibration := self._model.calibration:
            logits = calibration.slope * logits
            if constant:
                logits = logits + np.array(calibration.offsets)[self._fitted.seen]
        if len(self.classes) == 2:
            log_odds = logits[..., self._positive] - logits[..., 1 - self._positive]
            return {f"for {self.classes[self._positive]}": log_odds}
        return {f"for {name}": logits[..., n] for n, name in enumerate(self.classes)}


def significant(values: np.ndarray, digits: int) -> np.ndarray:
    """Round each value to this many significant digits."""
    return np.array([float(f"{value:.{digits}g}") for value in values])
