"""Builds a data folder from OpenML, for people who have none.

OpenML's copies differ in places from the original files, so scores will differ a little.
"""

from pathlib import Path

import pandas as pd
from sklearn.datasets import fetch_openml

_SETS = Path(__file__).with_name("openml.csv")


def fetch_folder(folder: Path) -> Path:
    if (folder / "manifest.csv").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    sets, categorical = pd.read_csv(_SETS, keep_default_na=False), []
    for entry in sets.itertuples():
        fetched = fetch_openml(
            entry.openml_name, version=entry.version, as_frame=True, parser="pandas"
        )
        features = fetched.data.drop(columns=entry.drop.split(";"), errors="ignore")
        features.assign(**{"class": fetched.target}).to_csv(
            folder / f"{entry.name}.csv.gz", index=False
        )
        categorical.append(";".join(features.select_dtypes(exclude="number")))
    sets.assign(categorical=categorical).to_csv(folder / "manifest.csv", index=False)
    return folder
