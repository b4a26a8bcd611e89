"""Loads the public data sets that are given by name: `sklearn:NAME` and `openml:ID`."""

from typing import Any

import pandas as pd

from evogrove.components.base.errors import InputError, unknown_name

PUBLIC_SOURCES = ("sklearn:", "openml:")
_BUNDLED = ("breast_cancer", "wine", "iris", "digits", "diabetes")


def read_public_set(source: str) -> pd.DataFrame:
    """Return the data set, with its label as the last column."""
    import sklearn.datasets  # slow to load

    origin, _, name = source.partition(":")
    if origin == "sklearn":
        if name not in _BUNDLED:
            raise unknown_name("scikit-learn data set", name, _BUNDLED)
        bunch = getattr(sklearn.datasets, f"load_{name}")(as_frame=True)
        names = bunch.get("target_names")
        return bunch.data.assign(target=bunch.target if names is None else names[bunch.target])
    if not name.isdigit():
        raise InputError(f"{source!r} is not an OpenML set. Give its number, as in openml:31.")
    try:
        bunch = fetch_openml(int(name))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot fetch {source}: {error}. Check the number and the connection, or give a file."
        ) from error
    return pd.concat([bunch.data, bunch.target], axis="columns")


def fetch_openml(data_id: int) -> Any:
    import sklearn.datasets

    # The default parser fails under pandas 3.1 on categories that look like numbers.
    fetch = sklearn.datasets.fetch_openml
    return fetch(data_id=data_id, as_frame=True, n_retries=1, parser="liac-arff")
