"""Copies the runtime into a model's folder, as a package with a name of its own.

The copy holds the pyfunc's module and all that it imports, with the imports made relative. Its name
ends in a hash of its sources, so models of different releases share a process with no clash, and
never hide an installed evogrove. Importing it switches off its libraries' telemetry.
"""

import ast
import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import evogrove

_ROOT = Path(evogrove.__file__).parent
_PYFUNC = "evogrove.registry.packaging.pyfunc"
_SCRIPT = '''"""MLflow runs this script to load the model."""

import sys

from mlflow.models import set_model

# The model's folder stays as it was logged.
_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
try:
{imports}
finally:
    sys.dont_write_bytecode = _setting

set_model({pyfunc}.Pyfunc())
'''


def write_bundle(folder: Path, more_modules: Iterable[str]) -> tuple[Path, Path]:
    """Write the package and the script that loads it, and return the paths of both.

    `more_modules` are those of our own estimators that the model holds.
    """
    roots = sorted({_PYFUNC, *more_modules})
    name = write_package(folder, *roots)
    imports = "\n".join(f"    import {root.replace('evogrove', name, 1)}" for root in roots)
    script = folder / "model_script.py"
    script.write_text(_SCRIPT.format(imports=imports, pyfunc=_PYFUNC.replace("evogrove", name, 1)))
    return folder / name, script


def write_package(folder: Path, *roots: str) -> str:
    """Write a package of these modules and all that they import, and return its name."""
    sources = _sources(roots)
    name = "evogrove_runtime_" + hashlib.sha256(repr(sources).encode()).hexdigest()[:12]
    for path, source in sources.items():
        (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / name / path).write_text(source, "utf-8")
    return name


@cache
def _sources(roots: tuple[str, ...]) -> dict[str, str]:
    """Give the source of these modules and of all that they import at the top, by relative path."""
    switch = (_ROOT / "components/base/telemetry.py").read_text("utf-8")
    title = f"# The runtime of evogrove {evogrove.__version__}."
    sources = {"__init__.py": f"{title}\n{switch}\n\nswitch_off_telemetry()\n"}
    waiting = list(roots)
    while waiting:
        parts = waiting.pop().split(".")[1:]
        path = "/".join(parts) + ".py"
        if path in sources or not (_ROOT / path).is_file():  # a package, or a name in a module
            continue
        source = (_ROOT / path).read_text("utf-8")
        sources[path] = re.sub(r"(?m)^( *from )evogrove\.", r"\1" + "." * len(parts), source)
        for node in ast.parse(source).body:
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("evogrove."):
                waiting += [str(node.module), *(f"{node.module}.{n.name}" for n in node.names)]
    return dict(sorted(sources.items()))
