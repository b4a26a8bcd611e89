"""Runs the docs' `sh` and `python` blocks. Blocks that need the reader's own files are `text`.

Each line of an `output` block must be in what the block before it printed, but for its numbers.
`make docs` checks the links.
"""

import io
import json
import os
import re
import shlex
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from unittest import mock

import pytest
import requests
import uvicorn
import yaml
from click.testing import CliRunner

import evogrove
from evogrove import AutoVoter, save_model
from evogrove.mlproject.cli import cli
from tests.processes import ROOT
from tests.samples import QUICK_SPACE, customers_xy

DOCS = ROOT / "docs"
GUIDES = "first-model serving ci warehouse stored-data monthly explaining registry"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run_commands(code):
    printed = ""
    for line in code.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "evogrove"
        done = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert done.exit_code == (3 if line.endswith("# exits with 3") else 0), done.output
        printed += done.output
    return printed


def without_numbers(text):
    return re.sub(r"[-+−]?\d+([.,]\d+)*", "0", text)


def run_page(page):
    """Run the examples, and list the quoted lines that were not printed."""
    names, printed, stale = {}, "", []
    for language, code in blocks(page, "(sh|python|output)"):
        if language == "sh":
            printed = run_commands(code)
        elif language == "python":
            with redirect_stdout(io.StringIO()) as stdout:
                exec(code, names)
            printed = stdout.getvalue()
        elif lines := [
            line
            for line in code.splitlines()
            if without_numbers(line.strip()) not in without_numbers(printed)
        ]:
            stale.append(f"{page.name} quotes {lines}, but the output is:\n{printed}")
    return stale


@pytest.mark.slow
def test_the_guides_run_in_one_store_and_quote_real_output(client):
    pages = [DOCS / "guides" / f"{name}.md" for name in GUIDES.split()]
    assert set(pages) == set(DOCS.glob("guides/*.md"))
    assert all(blocks(page, "output") for page in pages)
    stale = [problem for page in pages for problem in run_page(page)]
    assert not stale, "\n".join(stale)


@pytest.mark.parametrize(
    "page",
    [p for p in (ROOT / "README.md", *sorted(DOCS.glob("*.md"))) if blocks(p, "(?:sh|python)")],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, client):
    assert not run_page(page)


def test_the_notebook_runs(client):
    names = {}
    for cell in json.loads((DOCS / "notebook.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    result, reasons, check = (names[name] for name in ("result", "reasons", "check"))
    assert result.metrics["test_f1_macro"] > 0.9 and check.metrics["test_f1_macro"] > 0.9
    assert list(reasons.explained_class) == list(result.model.predict(names["new"].head(3)))
    assert all(each._repr_html_().startswith("<iframe") for each in (result, check))


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r":: evogrove\.(\w+)$", (DOCS / "api.rst").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(evogrove.__all__)


def test_the_example_space_and_workflow_are_valid():
    [space], [workflow] = (
        blocks(DOCS / name, "yaml") for name in ("search-spaces.md", "guides/ci.md")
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
    commands += re.findall(r"^evogrove \w+ --.*", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert len(commands) == 4
    for command in commands:
        job, *arguments = shlex.split(command.removeprefix("exec "))[1:]
        cli.commands[job].make_context(job, arguments)


@pytest.mark.slow
def test_the_fastapi_example_serves_rows_to_several_clients(tmp_path):
    X, y = customers_xy()
    model = AutoVoter(space=QUICK_SPACE, candidates=2, cv=2, random_state=0).fit(X, y)
    save_model(model, tmp_path / "model")
    [example] = blocks(DOCS / "guides" / "serving.md", "py")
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
