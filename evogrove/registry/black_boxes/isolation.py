"""Runs a model in an environment of its own.

MLflow can run only a pyfunc's `predict` there. So we give it a pyfunc of ours, the relay, together
with the model's environment files. The relay loads the model with the same loaders that we use.
"""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import mlflow
import uv
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MlflowModel
from mlflow.utils.process import ShellCommandException

from evogrove.components.base import process_state
from evogrove.components.base.errors import JobError
from evogrove.components.persistence.atomic_copy import copy_folders
from evogrove.registry.black_boxes import portable
from evogrove.registry.black_boxes.portable.json_codec import pack, unpack
from evogrove.registry.black_boxes.portable.loaded import Loaded, NoTableError

_PACKAGE = "evogrove_portable"
SELF_DESCRIBING = ("sklearn", "xgboost", "lightgbm", "catboost")
"""The flavors whose loaded models know their own columns, categories and kind of output."""


def load_in_own_environment(
    folder: Path, metadata: MlflowModel, flavor: str, env_manager: str, scratch: Path
) -> Loaded:
    """Return a stand-in for the model. Each call starts a process, so pass many rows at a time."""
    folder = folder.resolve()
    relay = scratch / "relay"
    _write_relay(relay, folder, metadata)

    # A reply holds both labels and probabilities, so asking for one and then the other runs once.
    @lru_cache(maxsize=1)
    def reply_to(packed_rows: str) -> Any:
        request = scratch / "request.json"
        reply = scratch / "reply.json"
        arguments = {"folder": str(folder), "flavor": flavor, "packed_rows": packed_rows}
        request.write_text(json.dumps({"dataframe_records": [arguments]}))
        try:
            with _uv_on_path():
                mlflow.models.predict(
                    str(relay),
                    input_path=str(request),
                    output_path=str(reply),
                    env_manager=env_manager,
                )
        except (MlflowException, ShellCommandException) as error:
            raise JobError(
                f"The model did not load in its own environment: {str(error).strip()[-500:]}"
            ) from error
        return json.loads(reply.read_text())["predictions"]

    description = unpack(reply_to("null")) if flavor in SELF_DESCRIBING else {}
    if "no_table" in description:
        raise NoTableError(description["no_table"])
    return Loaded(
        partial(_call, reply_to, "predict"),
        enforces_signature=flavor in ("python_function", "pytorch"),
        predict_proba=partial(_call, reply_to, "predict_proba"),
        request_proba=partial(_call, reply_to, "request_proba"),
        traces=(lambda: unpack(reply_to('"traces"'))["traces"]) if description else None,
        **description,
    )


def _uv_on_path() -> AbstractContextManager[None]:
    """Add uv to the PATH, where MLflow looks for it. Our environment may not be activated."""
    folder = Path(uv.find_uv_bin()).parent
    return process_state.environment(PATH=f"{os.environ.get('PATH', '')}{os.pathsep}{folder}")


def _call(reply_to: Callable[[str], Any], method: str, rows: object) -> Any:
    reply = unpack(reply_to(json.dumps(pack(rows), default=str)))
    if failure := reply.get(f"{method}_error"):
        raise RuntimeError(failure)
    return reply[method]


def _write_relay(relay: Path, folder: Path, metadata: MlflowModel) -> None:
    # All the model's files are copied, because its requirements may refer to some of them.
    copy_folders({"": folder, f"{_PACKAGE}/{_PACKAGE}": Path(portable.__file__).parent}, relay)
    pyfunc = {
        "loader_module": f"{_PACKAGE}.relay",
        "code": _PACKAGE,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
    }
    original = metadata.flavors.get("python_function", {})
    pyfunc |= {key: original[key] for key in ("env", "python_version") if key in original}
    MlflowModel(flavors={"python_function": pyfunc}).save(str(relay / "MLmodel"))
