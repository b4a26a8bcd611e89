"""The tags that describe our models."""

from evogrove.components.ensembles.model import ClassEnsemble, Ensemble
from evogrove.registry.packaging.model_files import Model

KIND_TAG = "evogrove.kind"
BOX_TAG = "evogrove.box_type"
TASK_TAG = "evogrove.task"
DECISION_TAG = "evogrove.decision"
POSITIVE_TAG = "evogrove.positive_class"
PROBABILITIES_TAG = "evogrove.probabilities"
VOTE_SHARES = "vote shares"
"""The value of `PROBABILITIES_TAG` for a model that is not calibrated."""
_MAX_TAG_LENGTH = 2000


def answer_tags(model: Model) -> dict[str, str]:
    """Describe what a model gives. Unlike its box type, that takes no search library."""
    if not isinstance(model, Ensemble):
        return {KIND_TAG: "surrogate"}
    tags = {
        KIND_TAG: "ensemble",
        TASK_TAG: "regression",
        DECISION_TAG: model.decision_words,
        "evogrove.monotone": ",".join(f"{name}={way}" for name, way in model.monotone.items()),
    }
    if isinstance(model, ClassEnsemble):
        tags[TASK_TAG] = "classification"
        tags[PROBABILITIES_TAG] = "calibrated" if model.calibration else VOTE_SHARES
        if model.target.width == 2:
            tags[POSITIVE_TAG] = model.target.names[model.decision.positive]
    return {key: value[:_MAX_TAG_LENGTH] for key, value in tags.items() if value}
