"""Tables that are larger than memory, here made so by allowing very little."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evogrove import evaluate
from evogrove.components.ensembles.members.folds import affordable_folds
from evogrove.components.io.options import ReadOptions
from evogrove.components.tables.structure.structure import Structure
from evogrove.components.tables.thinning import Thinning
from evogrove.registry.samples import read_sample
from tests.jobs import search


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    label = np.where(x + rng.normal(size=rows) > 2, "fraud", "ok")
    return pd.DataFrame({"x": x, "z": rng.normal(size=rows), "label": label})


def thinned(rows, step, size, **settings):
    thinning = Thinning(size, 0, **settings)
    for start in range(0, len(rows), step):
        thinning.add(rows.iloc[start : start + step])
    return thinning.table()


SORTED = table(30_000).sort_values("label", ascending=False, ignore_index=True)
SORTED.loc[29_999, "label"] = "once"


@given(st.integers(2000, 40_000))
def test_a_sample_keeps_the_classes_however_the_stream_is_cut(step):
    sample = thinned(SORTED, step, 72_000, label=-1)
    assert sample.equals(thinned(SORTED, 30_000, 72_000, label=-1))
    assert sample.equals(SORTED.loc[sample.index]) and len(sample) == 3000
    assert (sample.label == "once").sum() == 1
    assert (sample.label == "fraud").mean() == pytest.approx(0.079, abs=0.015)


@pytest.mark.parametrize("name", ["customer_id", "k"])
def test_a_sample_keeps_groups_whole(name):
    keys = np.random.default_rng(0).permutation(np.arange(60_000) // 3)
    rows = table(60_000).assign(**{name: [f"c{key}" for key in keys]})
    sample = thinned(rows, 7000, 400_000, label="label", group_column=None)
    sizes = sample[name].value_counts()
    assert len(sample) < 13_000 and (sizes == 3).mean() > 0.99


def test_the_folds_of_a_large_table_keep_a_rare_class_and_its_share():
    y = (np.arange(400_000) % 1000 == 0).astype(int)
    [fold] = affordable_folds(None, y, Structure(), 300, 0, 2)
    for rows, weights, count in zip(fold, fold.restoring, (320, 80), strict=True):
        assert y[rows].sum() == count and len(rows) < 26_000
        assert np.average(y[rows], weights=weights[y[rows]]) == pytest.approx(0.001)


def test_jobs_sample_or_stream_a_table_that_does_not_fit(client, monkeypatch, capsys):
    rows, new = table(40_000), table(40_000, seed=1)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(40_000) // 40, "D")
    rows.assign(day=days).to_parquet("train.parquet")
    new.assign(day=days).to_parquet("new.parquet", row_group_size=9000)
    monkeypatch.setattr("evogrove.mlproject.jobs.from_flags.affordable_bytes", lambda _: 128_000)
    found = search("train.parquet", target="label", time_column="day", candidates=1)
    assert "allow 4,000 of the 40,000 rows" in capsys.readouterr().err
    assert found.metrics["training_rows"] == 4000
    assert "refitted through 2022-09-26" in " ".join(found.lines)

    whole = evaluate(found, "new.parquet", against=found)
    for module in ("steps.answered_rows", "steps.evaluated_rows", "jobs.evaluate"):
        monkeypatch.setattr(f"evogrove.mlproject.{module}.SAMPLE_BYTES", 64_000)
    streamed = evaluate(found, "new.parquet", against=found)
    assert "on a sample of 2,000 rows" in capsys.readouterr().err
    scores = [name for name in whole.metrics if name.startswith(("test_", "rows", "difference"))]
    assert [streamed.metrics[n] for n in scores] == [whole.metrics[n] for n in scores]
    assert streamed.metrics["rows"] == 40_000


def test_a_column_that_turns_to_text_late_in_a_stream_has_one_spelling(tmp_path, monkeypatch):
    monkeypatch.setattr("evogrove.components.io.reading._CHUNK_CELLS", 6000)
    lines = ["code,x,label", *(f"{n % 2}.50,{n},{('TRUE', 'FALSE')[n % 2]}" for n in range(30_000))]
    (tmp_path / "t.csv").write_text("\n".join([*lines, *["beta,1,review"] * 900]))
    sample = read_sample(str(tmp_path / "t.csv"), ReadOptions(tell=print), Thinning(48_000, 0, -1))
    assert len(sample) < 3000 and set(sample.label) == {"TRUE", "FALSE", "review"}
    assert set(sample.code) == {"0.50", "1.50", "beta"}
