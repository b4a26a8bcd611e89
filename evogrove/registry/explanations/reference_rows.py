"""Samples of a run's training and test rows, kept as artifacts outside the model's folder."""

from dataclasses import dataclass
from pathlib import Path

import mlflow
import pandas as pd
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.persistence.formats import Format
from evogrove.components.tables.parsing.cells import category_text

FORMAT = Format("evogrove.reference-rows", 1)
FOLDER = "reference"


@dataclass(frozen=True)
class ReferenceRows:
    """Both tables hold the `target` column, if there is one."""

    train: pd.DataFrame
    test: pd.DataFrame
    target: str | None
    trained_on_test: bool


def write_reference_rows(rows: ReferenceRows, artifacts: Path) -> None:
    folder = artifacts / FOLDER
    folder.mkdir()
    for name, table in (("train", rows.train), ("test", rows.test)):
        mixed = {
            column: values.map(category_text, na_action="ignore")
            for column, values in table.items()
            if values.dtype == object
        }
        table.assign(**mixed).to_parquet(folder / f"{name}.parquet", index=False)
    (folder / "reference.json").write_text(
        FORMAT.dumps(target=rows.target, trained_on_test=rows.trained_on_test)
    )


def has_reference_rows(run_id: str | None) -> bool:
    try:
        return bool(run_id) and any(
            item.path.endswith("reference.json")
            for item in MlflowClient().list_artifacts(run_id, FOLDER)
        )
    except MlflowException:  # a run of another store, or a deleted one
        return False


def read_reference_rows(run_id: str, scratch: Path) -> ReferenceRows:
    folder = Path(
        mlflow.artifacts.download_artifacts(
            run_id=run_id, artifact_path=FOLDER, dst_path=str(scratch)
        )
    )
    with FORMAT.reading((folder / "reference.json").read_text()) as about:
        train, test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
        return ReferenceRows(train, test, about["target"], about["trained_on_test"])
