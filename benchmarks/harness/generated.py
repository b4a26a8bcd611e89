"""Generated tables of shapes that the suites lack: many classes, and a large regression."""

import numpy as np
import pandas as pd


def letters() -> tuple[np.ndarray, np.ndarray]:
    """26 classes, each in 20 styles, seen through 16 coarse measurements."""
    rng = np.random.default_rng(0)
    y, style = rng.integers(26, size=21_000), rng.integers(20, size=21_000)
    centres = rng.normal(size=(26, 1, 9)) + 0.7 * rng.normal(size=(26, 20, 9))
    hidden = centres[y, style] + 0.42 * rng.normal(size=(len(y), 9))
    seen = np.tanh(hidden @ rng.normal(size=(9, 16)) / 5) + 0.04 * rng.normal(size=(len(y), 16))
    return np.round(7.5 + 7.5 * seen).clip(0, 15), y


def leaves() -> tuple[np.ndarray, np.ndarray]:
    """100 classes of 16 rows, each a histogram of 64 bins."""
    rng = np.random.default_rng(1)
    y = np.repeat(np.arange(100), 16)
    hidden = rng.normal(size=(100, 14))[y] + 0.6 * rng.normal(size=(len(y), 14))
    rates = np.exp(hidden @ rng.normal(size=(14, 64)) / 4 + rng.normal(size=64))
    return np.array([rng.multinomial(300, row / row.sum()) for row in rates]) / 300, y


def terrain() -> tuple[np.ndarray, np.ndarray]:
    """A smooth trend with many local bumps, over nine correlated and skewed columns."""
    rng = np.random.default_rng(2)
    hidden = rng.normal(size=(48_000, 5))
    bumps = sum(
        rng.normal() * np.exp(-2 * np.square(hidden - rng.normal(size=5)).sum(axis=1))
        for _ in range(600)
    )
    y = np.tanh(hidden[:, 0] * hidden[:, 1]) + 2 * bumps + 0.3 * rng.normal(size=len(hidden))
    return np.exp(hidden @ rng.normal(size=(5, 9)) / 4), y


_TABLES = {"generated/letters": letters, "generated/leaves": leaves, "generated/terrain": terrain}
NAMES = tuple(_TABLES)


def table(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = _TABLES[name]()
    return pd.DataFrame(X).add_prefix("x"), y


def shaped(shape: str, rows: int, seed: int) -> pd.DataFrame:
    """A table with a rare class in `label`: narrow, wide, large, or narrow with a text."""
    numbers, categories = {"wide": (190, 10), "large": (44, 5)}.get(shape, (6, 2))
    rng = np.random.default_rng(seed)
    X, codes = rng.normal(size=(numbers, rows)).round(3), rng.integers(12, size=(categories, rows))
    odds = X[0] * X[1] + np.sin(2 * X[2]) + X[3] + X[4] * (codes[0] < 4) + 0.3 * X[5:15].sum(0) - 4
    kinds = pd.array([f"kind {letter}" for letter in "abcdefghijkl"], "str")
    columns = {f"x{n}": column for n, column in enumerate(X)}
    columns |= {f"c{n}": kinds.take(column) for n, column in enumerate(codes)}
    if shape == "text":
        letters = np.random.default_rng(0).choice(list("abcdefghilmnoprstu"), (5000, 6))
        words, drawn = np.array(list(map("".join, letters))), rng.zipf(1.3, (rows, 20)) % 5000
        columns["note"] = list(map(" ".join, words[drawn].tolist()))
        odds += (drawn % 11 == 7).sum(axis=1) - 1
    is_rare = rng.random(rows) < 1 / (1 + np.exp(-odds))
    return pd.DataFrame(columns | {"label": pd.array(["ok", "fraud"], "str").take(1 * is_rare)})
