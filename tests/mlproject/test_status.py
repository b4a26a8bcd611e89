import json

from click.testing import CliRunner

from evogrove import evaluate
from evogrove.mlproject.cli import cli, run_job
from tests.jobs import artifact, explain, use_pages_of_one
from tests.samples import customers


def test_status_puts_the_worst_first_and_every_job_keeps_the_tag_true(
    client, searched, monkeypatch, tmp_path
):
    def tag(name):
        return client.get_registered_model(name).tags.get("evogrove.status")

    assert tag("churn") == "v1: not checked with labels, no explanation"
    odd = "a|b <i>"
    for name in (odd, "spoilt", "spoilt"):
        client.copy_model_version("models:/churn/1", name)
    client.create_registered_model("empty")
    client.set_registered_model_alias("spoilt", "champion", "1")
    rows = customers(1500, seed=5)
    label = rows.columns[-1]
    shuffled = rows.assign(**{label: rows[label].sample(frac=1, random_state=0).to_numpy()})
    worse = evaluate("models:/spoilt@champion", shuffled)
    evaluate("models:/spoilt@champion", rows.drop(columns=label))
    assert tag("spoilt").startswith("v1: worse on 20")
    explain("models:/churn/1")
    assert "no explanation" not in tag("churn")

    use_pages_of_one(monkeypatch)
    printed = CliRunner().invoke(cli, ["status", "--json", "--output", "out"]).stdout
    models = json.loads(printed)["models"]
    assert models[0]["name"] == "spoilt"
    assert {each["name"] for each in models} == {"spoilt", "churn", odd}
    first = models[0]
    assert (first["version"], first["role"], first["verdict"]) == ("1", "champion", "worse")
    assert worse.run_id in first["links"]["verdict"] and first["age_days"] == 0
    summary = (tmp_path / "out" / "summary.md").read_text()
    assert summary.count("| [version 1") == 3 and odd not in summary
    assert "&lt;i&gt;" in artifact(json.loads(printed)["run_id"], "report.html").read_text()

    client.set_registered_model_alias("spoilt", "champion", "2")
    assert run_job("status", name_pattern="sp*").metrics["worse"] == 0
    assert tag("spoilt").startswith("v2: not checked")
