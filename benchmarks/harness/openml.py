"""Builds a data folder from OpenML, for people who have none.

OpenML's copies differ in places from the original files, so scores will differ a little.
"""

import re
import sys
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from evogrove.components.io.public_sets import fetch_openml

_SETS = Path(__file__).with_name("openml.csv")


def fetch_folder(folder: Path, suites: Collection[str], pattern: str = ".*") -> Path:
    """Add the suites' sets whose names match. One that cannot be had is left out, with a word."""
    folder.mkdir(parents=True, exist_ok=True)
    sets = pd.read_csv(_SETS, index_col="name", keep_default_na=False)
    for entry in sets.itertuples():
        wanted = set(entry.suites.split(";")) & set(suites) and re.fullmatch(pattern, entry.Index)
        if wanted and not (folder / f"{entry.Index}.categorical").exists():
            try:
                _fetch(entry, folder)
            except (OSError, ValueError) as error:
                print(f"Left out {entry.Index} (OpenML {entry.id}): {error}", file=sys.stderr)
    categorical = {path.stem: path.read_text() for path in folder.glob("*.categorical")}
    if not categorical:
        sys.exit("No set could be fetched from OpenML. Check the connection, or pass --data.")
    sets.assign(categorical=pd.Series(categorical)).dropna().to_csv(folder / "manifest.csv")
    return folder


def _fetch(entry, folder: Path) -> None:
    fetched = fetch_openml(entry.id)
    if fetched.details["name"] != entry.openml_name:
        raise ValueError(f"it is {fetched.details['name']}, not {entry.openml_name}")
    features = fetched.data.drop(columns=entry.drop.split(";"), errors="ignore")
    table = features.assign(**{"class": fetched.target})
    table.to_csv(folder / f"{entry.Index}.csv.gz", index=False)
    # Written last, so that it also marks the set as complete.
    categorical = ";".join(features.select_dtypes(exclude="number"))
    (folder / f"{entry.Index}.categorical").write_text(categorical)
