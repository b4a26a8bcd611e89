"""Tells whether labels still follow a model's predictions, even if their level has moved."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

_MAX_CLASSES = 10
_KEPT_SHARE = 0.8
_MORE_ERROR = 1.2
_STANDARD_ERRORS = 2.5


class Skill(NamedTuple):
    """A rank correlation between labels and predictions, with its `standard_error`.

    That is Spearman's for numbers, which also have an `rmse`, and 2 AUC - 1 for classes.
    """

    correlation: float
    standard_error: float
    rmse: float = np.nan

    @classmethod
    def of(cls, y: np.ndarray, outputs: np.ndarray) -> "Skill":
        """Compare numbers or class codes with a column of predictions for each output."""
        if y.dtype.kind == "f":
            predicted = outputs[:, 0]
            varies = np.ptp(y) and np.ptp(predicted)
            correlation = float(stats.spearmanr(y, predicted).statistic) if varies else 0.0
            return cls(correlation, len(y) ** -0.5, float(np.sqrt(np.mean((y - predicted) ** 2))))
        expected = outputs.sum(axis=0)
        codes = np.argsort(-expected, kind="stable")[:_MAX_CLASSES]
        found = np.array([_of_class(y == code, outputs[:, code]) for code in codes])
        correlation, error = np.average(found, axis=0, weights=expected[codes] + 1e-9)
        return cls(float(correlation), float(error))

    def is_lost(self, earlier: Sequence["Skill"]) -> bool:
        """Tell whether this is surely well below the least of the `earlier` ones."""
        least = min(each.correlation for each in earlier)
        most = self.correlation + _STANDARD_ERRORS * self.standard_error
        return bool(most < _KEPT_SHARE * least and not self._errs_as(earlier))

    def is_like_chance(self, earlier: Sequence["Skill"]) -> bool:
        """Tell whether this is nearer to no skill than to the least of the `earlier` ones.

        That takes fewer rows than to be sure of a loss, but enough for the earlier skill to show.
        """
        least = min(each.correlation for each in earlier)
        would_show = least > _STANDARD_ERRORS * self.standard_error
        return bool(would_show and self.correlation < least / 2 and not self._errs_as(earlier))

    def _errs_as(self, earlier: Sequence["Skill"]) -> bool:
        # Numbers that hardly vary in a short period correlate little, however good the model is.
        return self.rmse <= _MORE_ERROR * max(each.rmse for each in earlier)


def _of_class(is_class: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    """Give 2 AUC - 1 and its standard error. A class that was expected and is absent gives 0."""
    rows, count = len(is_class), float(is_class.sum())
    correlation = 0.0
    if 0 < count < rows:
        ranks = stats.rankdata(probabilities)
        correlation = 2 * (ranks[is_class].mean() - ranks[~is_class].mean()) / rows
    else:
        count = float(np.clip(probabilities.sum(), 0.1, rows - 0.1))
    return correlation, ((1 / count + 1 / (rows - count)) / 3) ** 0.5
