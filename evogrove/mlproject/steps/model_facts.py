"""What a model card says about the model itself."""

import json
from contextlib import suppress

from mlflow import MlflowClient

from evogrove.components.ensembles.learners.catalogue import learner_of
from evogrove.components.ensembles.model import Ensemble, NumberEnsemble
from evogrove.components.ensembles.words import decision_of, name_of
from evogrove.components.runtime.predictors import Matern
from evogrove.components.surrogates.subject import Subject
from evogrove.components.tables.glossary import titles_of
from evogrove.registry.packaging.model_files import Model
from evogrove.tracking.store import briefly, store_errors


def decision_sentence(model: Ensemble) -> str:
    if isinstance(model, NumberEnsemble):
        return (
            "The model predicts a number, with an interval that should hold the true value for "
            f"{100 * model.intervals.coverage:g}% of rows."
        )
    meaning = (
        "Its probabilities are calibrated to match the rates in its training rows."
        if model.calibration
        else "It gives vote shares, not calibrated probabilities."
    )
    named = Subject(model.label.name if model.label else None).named
    return f"The model {decision_of(model, named)}. {meaning}"


def monotone_words(model: Ensemble) -> str:
    """Write a phrase such as "prediction never falls as Income rises"."""
    titles = titles_of(model.schema)
    ways = (
        f"{'falls' if way == 'up' else 'rises'} as {titles.get(name, name)} rises"
        for name, way in model.monotone.items()
    )
    return f"{model.output_words} never {', nor '.join(ways)}"


def model_facts(model: Model | None, run_id: str | None, keeps_rows: bool) -> dict[str, str]:
    """Describe a model, which is None if it is foreign. `keeps_rows` is about its run's rows."""
    facts = {"Trained on": _training_data(run_id)}
    kept = " Its run keeps a sample of them, under reference/." if keeps_rows else ""
    if model is None:
        unknown = "Unknown: the model does not say."
        return facts | dict.fromkeys(
            ("Decision", "Constraints", "Training rows inside it"), unknown
        )
    if not isinstance(model, Ensemble):
        return facts | {
            "Decision": "Each rule gives its own prediction.",
            "Training rows inside it": f"None.{kept}",
        }
    storing = {
        name_of(member)
        for member, (fit, *_) in model.fitted.items()
        if learner_of(member.classifier).holds_rows
        or (isinstance(fit.predictor, Matern) and not fit.predictor.made_up)
    }
    constraints = f"The {monotone_words(model)}." if model.monotone else "None."
    rows_inside = f"Yes, in the {' and the '.join(sorted(storing))}." if storing else "None."
    return facts | {
        "Decision": decision_sentence(model),
        "Constraints": constraints,
        "Training rows inside it": rows_inside + kept,
    }


def _training_data(run_id: str | None) -> str:
    with suppress(*store_errors()), briefly():
        for used in MlflowClient().get_run(run_id).inputs.dataset_inputs if run_id else ():
            if not any(tag.value.startswith(("test", "eval", "valid")) for tag in used.tags):
                rows = json.loads(used.dataset.profile or "{}").get("num_rows")
                count = f"{rows:,} rows of " if isinstance(rows, int) else ""
                return (
                    f"{count}{used.dataset.name} (digest {used.dataset.digest}), in run {run_id}."
                )
    return "Unknown: no run logs its data."
