"""What the package imports is what pyproject.toml declares."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.processes import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
USERS_EXTRAS = PROJECT["optional-dependencies"].keys() - {"dev", "bench", "docs"}


def names(requirements):
    """The distributions, where an extra such as dask[distributed] brings its namesake."""
    parsed = list(map(Requirement, requirements))
    return {canonicalize_name(name) for one in parsed for name in (one.name, *one.extras)}


def imported_packages():
    packages = set()
    for file in (ROOT / "evogrove").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                packages |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                packages.add(node.module.partition(".")[0])
    return packages - sys.stdlib_module_names - {"evogrove"}


def test_every_import_is_declared_and_every_dependency_is_imported():
    installed = packages_distributions()
    providers = {name: names(installed.get(name, [name])) for name in imported_packages()}
    required = names(PROJECT["dependencies"])
    optional = names(line for key in USERS_EXTRAS for line in PROJECT["optional-dependencies"][key])
    assert [name for name, found in providers.items() if not found & (required | optional)] == []
    assert required - set().union(*providers.values()) == set()


def test_every_dependency_has_a_tested_version_that_it_allows():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for requirement in map(Requirement, PROJECT["dependencies"]):
        assert pins[requirement.name] in requirement.specifier
