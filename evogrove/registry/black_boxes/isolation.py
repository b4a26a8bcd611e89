"""Asks a model in an environment of its own.

MLflow runs only a pyfunc's `predict` there. So we give it a pyfunc of ours, the relay, with the
model's environment files. The relay loads the model as it would be loaded here.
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
from evogrove.registry.black_boxes.portable.loaded import Loaded, NoTableError
from evogrove.registry.black_boxes.portable.wire import pack, unpack

_PACKAGE = "evogrove_portable"
_SELF_DESCRIBING = ("sklearn", "xgboost", "lightgbm")


def load_in_own_environment(
    folder: Path, metadata: MlflowModel, flavor: str, env_manager: str, scratch: Path
) -> Loaded:
    """Each call starts the model anew, so ask about many rows at a time."""
    folder, relay = folder.resolve(), scratch / "relay"
    _write_relay(relay, folder, metadata)

    # One reply has labels and probabilities, which callers ask for in turn.
    @lru_cache(maxsize=1)
    def reply_to(packed_rows: str) -> Any:
        request, reply = scratch / "request.json", scratch / "reply.json"
        arguments = {"folder": str(folder), "flavor": flavor, "packed_rows": packed_rows}
        request.write_text(json.dumps({"dataframe_records": [arguments]}))
        try:
            with _finding_uv():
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

    described = unpack(reply_to("null")) if flavor in _SELF_DESCRIBING else {}
    if "no_table" in described:
        raise NoTableError(described["no_table"])
    return Loaded(
        partial(_ask, reply_to, "predict"),
        enforces_signature=flavor == "python_function",
        predict_proba=partial(_ask, reply_to, "predict_proba"),
        request_proba=partial(_ask, reply_to, "request_proba"),
        **described,
    )


def _finding_uv() -> AbstractContextManager[None]:
    """MLflow looks on the PATH, which lacks it unless our own environment is activated."""
    folder = Path(uv.find_uv_bin()).parent
    return process_state.environment(PATH=f"{os.environ.get('PATH', '')}{os.pathsep}{folder}")


def _ask(reply_to: Callable[[str], Any], method: str, rows: Any) -> Any:
    reply = unpack(reply_to(json.dumps(pack(rows), default=str)))
    if failure := reply.get(f"{method}_error"):
        raise RuntimeError(failure)
    return reply[method]


def _write_relay(relay: Path, folder: Path, metadata: MlflowModel) -> None:
    # All of the model's files, since its requirements may name wheels and lists among them.
    copy_folders({"": folder, f"{_PACKAGE}/{_PACKAGE}": Path(portable.__file__).parent}, relay)
    pyfunc = {
        "loader_module": f"{_PACKAGE}.relay",
        "code": _PACKAGE,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
    }
    original = metadata.flavors.get("python_function", {})
    pyfunc |= {key: original[key] for key in ("env", "python_version") if key in original}
    MlflowModel(flavors={"python_function": pyfunc}).save(str(relay / "MLmodel"))
