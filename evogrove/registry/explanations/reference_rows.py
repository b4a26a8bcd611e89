"""Samples of a run's training and test rows, kept as artifacts outside the model's folder."""

from dataclasses import dataclass, replace
from pathlib import Path

import mlflow
import pandas as pd
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.components.persistence.formats import Format
from evogrove.components.tables.parsing.cells import MIN_ROWS_TO_NAME, OTHER, category_text
from evogrove.components.tables.schema import Column, Schema

FORMAT = Format("evogrove.reference-rows", 1)
FOLDER = "reference"
_UNLISTED = "(rare)"
_RARE_SHARE = 0.01


@dataclass(frozen=True)
class ReferenceRows:
    """Samples of the training and test rows, both with the `target` column if there is one.

    `trained_on_test` means that the final model was refitted on the test rows too.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    target: str | None
    trained_on_test: bool

    def needed_by(self, schema: Schema, *others: str | None) -> "ReferenceRows":
        """Keep the label, the `others`, and as much of the other columns as a model reads."""

        def needed(table: pd.DataFrame) -> pd.DataFrame:
            read = {column.name: _as_read(column, table[column.name]) for column in schema.used}
            kept = [name for name in table if name in (*read, self.target, *others)]
            return table[kept].assign(**read)

        return replace(self, train=needed(self.train), test=needed(self.test))


def blanked_like(reference: pd.DataFrame, table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Blank the rare categories of new rows where the reference rows have theirs blanked."""
    blanked = {}
    for column in schema.used:
        if column.kind == "category" and reference[column.name].astype(object).eq(_UNLISTED).any():
            cells = table[column.name]
            counts = cells.astype(object).groupby(cells.astype(object)).transform("size")
            is_rare = counts < max(MIN_ROWS_TO_NAME, _RARE_SHARE * len(cells))
            blanked[column.name] = _as_read(column, cells).where(is_rare, cells)
    return table.assign(**blanked)


def _as_read(column: Column, cells: pd.Series) -> pd.Series:
    """Replace the categories that the model does not list, which are all alike to it."""
    if column.kind != "category" or column.width > 1:
        return cells
    [codes] = column.encode(cells)
    return cells.astype(object).mask(codes == OTHER, _UNLISTED) if OTHER in codes else cells


def write_reference_rows(rows: ReferenceRows, artifacts: Path) -> None:
    folder = artifacts / FOLDER
    folder.mkdir()
    for name, table in (("train", rows.train), ("test", rows.test)):
        # Parquet cannot store a column of mixed types.
        text_columns = {
            column: values.map(category_text, na_action="ignore")
            for column, values in table.items()
            if values.dtype == object
        }
        table.assign(**text_columns).to_parquet(folder / f"{name}.parquet", index=False)
    (folder / "reference.json").write_text(
        FORMAT.dumps(target=rows.target, trained_on_test=rows.trained_on_test)
    )


def has_reference_rows(run_id: str | None) -> bool:
    if not run_id:
        return False
    try:
        files = MlflowClient().list_artifacts(run_id, FOLDER)
    except MlflowException:  # a run of another store, or a deleted one
        return False
    return any(file.path.endswith("reference.json") for file in files)


def read_reference_rows(run_id: str, scratch: Path) -> ReferenceRows:
    folder = Path(
        mlflow.artifacts.download_artifacts(
            run_id=run_id, artifact_path=FOLDER, dst_path=str(scratch)
        )
    )
    with FORMAT.reading((folder / "reference.json").read_text()) as document:
        train = pd.read_parquet(folder / "train.parquet")
        test = pd.read_parquet(folder / "test.parquet")
        return ReferenceRows(train, test, document["target"], document["trained_on_test"])
