"""Runs the docs' `sh` and `python` blocks. Blocks that need the reader's own files are `text`."""

import json
import os
import re
import shlex
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import requests
import uvicorn
import yaml
from click.testing import CliRunner

from evogrove import AutoVoter, save_model
from evogrove.mlproject.cli import cli
from tests.jobs import explanation_tags, log_function
from tests.processes import ROOT
from tests.samples import QUICK_SPACE, customers_xy

PAGES = sorted((ROOT / "docs").glob("*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in (ROOT / "README.md", *PAGES) if blocks(page, "(?:sh|python)")],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, client, data):
    if watches := "evogrove watch" in "".join(blocks(page, "sh")):
        for name in ("credit-risk", "churn"):
            log_function(lambda rows: rows.age > 40, name)
            client.set_registered_model_tag(name, "evogrove.data", data)
    names = {}
    for language, code in blocks(page, "(sh|python)"):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            assert line.startswith("evogrove ")
            done = CliRunner().invoke(cli, shlex.split(line)[1:], catch_exceptions=False)
            assert done.exit_code == 0, done.output
    if watches:
        assert explanation_tags(client, "credit-risk")["status"] == "done"
        assert not explanation_tags(client, "churn")


def test_the_example_space_and_workflow_are_valid():
    [space], [workflow] = (
        blocks(ROOT / "docs" / name, "yaml") for name in ("search-spaces.md", "ci.md")
    )
    assert (
        not AutoVoter(space=yaml.safe_load(space), candidates=4, cv=2, random_state=0)
        .fit(*customers_xy())
        .failures_
    )
    commands = [
        step["run"]
        for step in yaml.safe_load(workflow)["jobs"]["train"]["steps"]
        if step.get("run", "").startswith("exec evogrove")
    ]
    assert len(commands) == 2
    for command in commands:
        job, *arguments = shlex.split(command.partition(" > ")[0])[2:]
        cli.commands[job].make_context(job, arguments)


@pytest.mark.slow
def test_the_fastapi_example_serves_rows_to_several_clients(tmp_path):
    X, y = customers_xy()
    model = AutoVoter(space=QUICK_SPACE, candidates=2, cv=2, random_state=0).fit(X, y)
    save_model(model, tmp_path / "model")
    [example] = blocks(ROOT / "docs" / "serving.md", "py")
    names = {}
    with mock.patch.dict(os.environ, MODEL_URI=str(tmp_path / "model")):
        exec(example, names)
    records = json.loads(X.head(40).to_json(orient="records"))
    server = uvicorn.Server(uvicorn.Config(names["app"], log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(5) as threads:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/predict"
        threads.submit(server.run, [listener])
        try:
            answers = list(threads.map(lambda r: requests.post(url, json=r, timeout=30), records))
            refusal = requests.post(url, json={"age": 30}, timeout=30)
        finally:
            server.should_exit = True
    assert [answer.json() for answer in answers] == list(map(model.predict_row, records))
    assert refusal.status_code == 422 and "plan" in refusal.text


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *PAGES]:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
