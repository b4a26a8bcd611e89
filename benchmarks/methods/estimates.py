"""Trains on the first 40% of a table in time, and estimates the score in the last five tenths."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness.splits import Split
from benchmarks.methods.temporal import fresh_store
from evogrove import evaluate, load_model
from evogrove.mlproject.cli import run_job

_MEASURES = ("roc_auc", "accuracy")
_CBPE = """
import json, sys, nannyml, pandas as pd
reference, *periods = (pd.read_csv(f"{n}.csv") for n in range(6))
shares = {int(c[1:]): c for c in reference if c.startswith("p")}
kind = "binary" if len(shares) == 2 else "multiclass"
found = []
for period in periods:
    cbpe = nannyml.CBPE(
        metrics=["roc_auc", "accuracy"], y_pred="answer", y_true="label", chunk_number=1,
        y_pred_proba="p1" if kind == "binary" else shares, problem_type=f"classification_{kind}",
    ).fit(reference)
    table = cbpe.estimate(period.drop(columns="label")).filter(period="analysis").to_df()
    found.append({m: float(table[m, "value"].iloc[0]) for m in ("roc_auc", "accuracy")})
json.dump(found, open("cbpe.json", "w"))
"""


def periods(split: Split, nannyml: str) -> dict:
    """The fifth tenth is CBPE's reference, and its score is the guess of no change."""
    rows = split.X_train.assign(label=split.y_train)
    ends = rows.x0.searchsorted(rows.x0.quantile(np.arange(4, 11) / 10), "right")
    train, *later = (rows[start:end] for start, end in zip([0, *ends], ends, strict=False))
    with fresh_store():
        flags = {"task": "classification", "metric": "accuracy", "time_budget": 10, "n_jobs": 1}
        trained = run_job("autovoter", data=train, **flags)
        model = load_model(trained.model_uri)
        for number, period in enumerate(later):
            shares = pd.DataFrame(model.predict_proba(period), columns=model.classes_)
            answers = {"answer": model.predict(period), "label": period.label.to_numpy()}
            shares.add_prefix("p").assign(**answers).to_csv(f"{number}.csv", index=False)
        quiet = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}
        subprocess.run([nannyml, "-c", _CBPE], check=True, env=quiet)
        theirs = json.loads(Path("cbpe.json").read_text())
        known, found = evaluate(trained, later[0]).metrics, []
        for period, cbpe in zip(later[1:], theirs, strict=True):
            ours = evaluate(trained, period.drop(columns="label")).metrics
            truth = evaluate(trained, period).metrics
            found += [
                {
                    "measure": name,
                    "truth": truth.get(f"test_{name}"),
                    "evogrove": ours[f"estimated_{name}"],
                    "low": ours[f"estimated_{name}_low"],
                    "high": ours[f"estimated_{name}_high"],
                    "CBPE": cbpe[name],
                    "no change": known.get(f"test_{name}"),
                }
                for name in _MEASURES
            ]
    return {"periods": found}
