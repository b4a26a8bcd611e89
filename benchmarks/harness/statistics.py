"""Tables and tests for comparing methods over data sets."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import scikit_posthocs
from scipy import stats
from statsmodels.stats.multitest import multipletests


def per_set(results: pd.DataFrame, methods: Collection[str], value: str) -> pd.DataFrame:
    """Data sets by methods, averaged over the folds that all have."""
    chosen = results[results.method.isin(methods)].reindex(
        columns=["dataset", "fold", "method", value]
    )
    tried = chosen.groupby(["dataset", "fold"]).method.transform("nunique")
    chosen = chosen[tried == chosen.method.nunique()]
    table = chosen.groupby(["dataset", "method"])[value].mean().unstack()
    return table.filter(methods).rename_axis(columns=None)


def mean_ranks(table: pd.DataFrame) -> pd.Series:
    return table.round(6).rank(axis="columns", ascending=False).mean()


def summary(table: pd.DataFrame, tuning: list[str] | None = None) -> pd.DataFrame:
    """Means and ranks. A method with no result on some set is not ranked, and so not beaten."""
    complete = table.dropna(axis="columns")
    columns = {"mean": complete.mean(), "mean rank": mean_ranks(complete)}
    if tuning is not None:
        tuned = complete.index.isin(tuning)
        columns |= {"tuning half": complete[tuned].mean(), "other half": complete[~tuned].mean()}
    if table.isna().any(axis=None):
        columns["sets without a result"] = table.isna().sum()
    return pd.DataFrame(columns, index=table.columns)


def ratios(ours: pd.Series, theirs: pd.Series) -> dict[str, float | int]:
    """Of errors, over the sets on which both have one."""
    ratio = (ours / theirs).dropna()
    return {
        "median": float(ratio.median()),
        "geometric mean": float(np.exp(np.log(ratio).mean())),
        "won": int((ratio < 1).sum()),
        "lost": int((ratio > 1).sum()),
    }


def friedman(table: pd.DataFrame, ours: str) -> str:
    """Friedman's test, then each method against `ours` by three post-hoc tests."""
    table = table.dropna(axis="columns")
    if ours not in table or table.shape[1] < 3 or len(table) < 3:
        return "Too few results for Friedman's test."
    others, ranks, (sets, methods) = table.columns.drop(ours), mean_ranks(table), table.shape
    z = (ranks[others] - ranks[ours]).abs() / (methods * (methods + 1) / (6 * sets)) ** 0.5
    tests = pd.DataFrame(
        {
            "won": table[others].lt(table[ours] - 1e-9, axis="index").sum(),
            "lost": table[others].gt(table[ours] + 1e-9, axis="index").sum(),
            "Nemenyi p": scikit_posthocs.posthoc_nemenyi_friedman(table)[ours][others],
            "Holm p": multipletests(2 * stats.norm.sf(z), method="holm")[1],
            "Wilcoxon p": [wilcoxon(table[ours], table[other]) for other in others],
        }
    )
    p = stats.friedmanchisquare(*table.to_numpy().T).pvalue
    return f"Friedman p = {p:.2g}. `{ours}` against each:\n\n{markdown(tests)}"


def wilcoxon(first: pd.Series, second: pd.Series) -> float:
    return float(stats.wilcoxon(first, second).pvalue) if (first != second).any() else 1.0


def welch(results: pd.DataFrame, ours: str) -> pd.DataFrame:
    """Sets by other methods: 1 where Welch's test at 5% finds our F1 higher, and -1 where lower."""
    runs = results.groupby(["dataset", "method"]).f1.agg(list).unstack()

    def sign(own: list[float], other: list[float]) -> float:
        test = stats.ttest_ind(own, other, equal_var=False)
        return np.sign(test.statistic) if test.pvalue < 0.05 else 0

    return runs.drop(columns=ours).apply(lambda column: runs[ours].combine(column, sign))


def times_dominated(fidelity: pd.DataFrame, complexity: pd.DataFrame) -> pd.Series:
    """Per method, the sets on which another is better on one figure and no worse on the other."""

    def count(method: str) -> int:
        gain = fidelity.sub(fidelity[method], axis=0)
        saving = complexity.rsub(complexity[method], axis=0)
        return int(((gain >= 0) & (saving >= 0) & (gain + saving > 0)).any(axis="columns").sum())

    return pd.Series({method: count(method) for method in fidelity})


def markdown(table: pd.DataFrame, digits: int = 3) -> str:
    cells = table.map(
        lambda v: "" if pd.isna(v) else f"{v:.{digits}f}" if isinstance(v, float) else str(v)
    )
    return cells.to_markdown(disable_numparse=True)
