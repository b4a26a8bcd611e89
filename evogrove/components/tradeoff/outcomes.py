"""A white box's own numbers, taken through its model's calibration and decision for display."""

from typing import Any

import numpy as np

from evogrove.components.ensembles.model import ClassEnsemble


class Outcomes:
    """`model` has one member. Arrays have a column for each class that the member saw."""

    def __init__(self, model: ClassEnsemble) -> None:
        [self._fitted] = model.fitted.values()
        self._model, self._positive = model, model.decision.positive
        self.classes = [model.target.names[code] for code in self._fitted.seen]

    @property
    def decision(self) -> str:
        return f"The model {self._model.decision_words}."

    @property
    def from_points(self) -> str:
        """How the sums of `points` become an answer."""
        if len(self.classes) == 2:
            positive = self.classes[self._positive]
            return f"The probability of {positive} is 1 / (1 + exp(−sum)). {self.decision}"
        return f"A class's probability is its exp(sum), as a share of all classes'. {self.decision}"

    def columns(self, shares: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        """For rules that give these `shares` and hold that many training `rows`."""
        model, names = self._model, self._model.target.names
        probabilities = model.calibrated(self._fitted.coding.decode(shares))
        said = model.decision.apply(probabilities)
        of, shown = (
            (f" of {names[self._positive]}", probabilities[:, self._positive])
            if len(names) == 2
            else ("", probabilities[np.arange(len(said)), said])
        )
        return {
            "prediction": [names[code] for code in said],
            f"probability{of}": significant(shown, 3),
            "training rows": rows.round().astype(int),
        }

    def points(self, logs: np.ndarray, constant: bool = False) -> dict[str, np.ndarray]:
        """Terms of the classes' log-scores, by heading. Of two classes, one difference serves."""
        if calibration := self._model.calibration:
            offsets = np.array(calibration.offsets)[self._fitted.seen]
            logs = calibration.slope * logs + constant * offsets
        if len(self.classes) == 2:
            lead = logs[..., self._positive] - logs[..., 1 - self._positive]
            return {f"for {self.classes[self._positive]}": lead}
        return {f"for {name}": logs[..., n] for n, name in enumerate(self.classes)}


def significant(values: np.ndarray, digits: int) -> np.ndarray:
    return np.array([float(f"{value:.{digits}g}") for value in values])
