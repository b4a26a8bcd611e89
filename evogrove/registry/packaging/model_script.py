"""The script that MLflow runs to load one of our models.

Every model carries its own copy of the evogrove package. If this process already has a different
evogrove, installed or from another model, the copy replaces it only while this model loads.
"""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from mlflow.models import set_model
from mlflow.pyfunc import PyFuncModel, PythonModelContext, load_model

_CODE = Path(__file__).with_name("code")
_bundled_modules: dict[str, ModuleType] = {}


def _sources(package: Path) -> dict[Path, bytes]:
    return {file.relative_to(package): file.read_bytes() for file in package.rglob("*.py")}


def _other_evogrove_is_importable() -> bool:
    if not (_CODE / "evogrove").is_dir():  # the model is only being saved
        return False
    # MLflow puts the copy first, where it would hide an installed evogrove from the caller.
    sys.path[:] = [*(entry for entry in sys.path if Path(entry) != _CODE), str(_CODE)]
    spec = importlib.util.find_spec("evogrove")
    if spec is None or not spec.origin:
        return True
    return _sources(Path(spec.origin).parent) != _sources(_CODE / "evogrove")


def _pop_evogrove_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == "evogrove"]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _using_bundled_code() -> Iterator[None]:
    others = _pop_evogrove_modules()
    sys.modules.update(_bundled_modules)
    sys.path.insert(0, str(_CODE))
    try:
        yield
    finally:
        sys.path.remove(str(_CODE))
        _bundled_modules.update(_pop_evogrove_modules())
        sys.modules.update(others)


class _ModelInFolder:
    """Unpickles as the pyfunc in this script's folder."""

    def __reduce__(self) -> tuple[object, ...]:
        return load_model, (str(_CODE.parent.absolute()),)


class _PickledByFolder:
    """A model that is loaded again when it is unpickled, since pickle cannot import a copy."""

    def __reduce__(self) -> tuple[object, ...]:
        return PyFuncModel.unwrap_python_model, (_ModelInFolder(),)


if _other_evogrove_is_importable():
    with _using_bundled_code():
        from evogrove.registry.serving import ServedModel

    class ServedByOwnCopy(_PickledByFolder, ServedModel):
        def load_context(self, context: PythonModelContext) -> None:
            with _using_bundled_code():
                super().load_context(context)

    set_model(ServedByOwnCopy())
else:
    import evogrove
    from evogrove.registry.serving import ServedModel

    class ServedWithoutInstallation(_PickledByFolder, ServedModel):
        pass

    is_a_models_copy = (Path(evogrove.__file__).parent.parent.parent / "MLmodel").exists()
    set_model(ServedWithoutInstallation() if is_a_models_copy else ServedModel())
