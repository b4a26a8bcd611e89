"""The script that MLflow runs to load one of our models.

Every model carries a copy of the package under the same name. If that name stands for other code in
this process, the copy is imported in its place only while the model loads.
"""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from mlflow.models import set_model

_CODE = Path(__file__).with_name("code")
_own_modules: dict[str, ModuleType] = {}


def _sources(package: Path) -> dict[Path, bytes]:
    return {file.relative_to(package): file.read_bytes() for file in package.rglob("*.py")}


def _name_is_taken() -> bool:
    if not (_CODE / "evogrove").is_dir():  # the model is only being saved
        return False
    # MLflow puts the copy first, where it would hide an installed evogrove from the caller.
    sys.path[:] = [*(entry for entry in sys.path if Path(entry) != _CODE), str(_CODE)]
    found = importlib.util.find_spec("evogrove")
    origin = found and found.origin
    return not origin or _sources(Path(origin).parent) != _sources(_CODE / "evogrove")


def _take_out_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == "evogrove"]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _own_copy() -> Iterator[None]:
    others = _take_out_modules()
    sys.modules.update(_own_modules)
    sys.path.insert(0, str(_CODE))
    try:
        yield
    finally:
        sys.path.remove(str(_CODE))
        _own_modules.update(_take_out_modules())
        sys.modules.update(others)


if _name_is_taken():
    with _own_copy():
        from evogrove.registry.serving import ServedModel

    class ServedByOwnCopy(ServedModel):
        def load_context(self, context: Any) -> None:
            with _own_copy():
                super().load_context(context)

    set_model(ServedByOwnCopy())
else:
    from evogrove.registry.serving import ServedModel

    set_model(ServedModel())
