"""A model's folder holds all that another machine needs."""

import ast
import sys
from importlib.metadata import packages_distributions

import pytest
import yaml
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from evogrove import AutoVoter, save_model
from tests.samples import customers_xy


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A vote of one compiled member and one that keeps its library, so it needs every import."""
    members = [DecisionTreeClassifier(max_depth=4), KNeighborsClassifier(25)]
    search = AutoVoter(space=members, candidates=2, cv=2, n_jobs=1, random_state=0)
    save_model(search.fit(*customers_xy()), folder := tmp_path_factory.mktemp("model"))
    return folder


def test_every_library_that_the_carried_code_always_imports_is_pinned(folder):
    imported = set()
    for file in folder.rglob("*.py"):
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    lines = (folder / "requirements.txt").read_text().splitlines()
    pins = {line.partition("==")[0] for line in lines if "==" in line}
    providers, libraries = packages_distributions(), imported - sys.stdlib_module_names
    assert "numpy" in libraries
    assert [name for name in libraries if pins.isdisjoint(providers[name])] == []


def test_every_stored_path_is_relative_and_has_no_separator_of_one_system(folder):
    pyfunc = yaml.safe_load((folder / "MLmodel").read_text())["flavors"]["python_function"]
    paths = [pyfunc["model_code_path"], pyfunc["code"], *pyfunc["env"].values()]
    paths += pyfunc["artifacts"]["evogrove"].values()
    assert set(paths) <= {file.relative_to(folder).as_posix() for file in folder.rglob("*")}
