"""Finds a sentence encoder's files in a folder or on Hugging Face, and checks that they work."""

import json
import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from evogrove.components.base.errors import InputError
from evogrove.components.tables.encoder import NOT_INSTALLED, Encoder

SUGGESTED = "Xenova/all-MiniLM-L6-v2"
_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_REMEDY = (
    f"Give `text_model` a name on Hugging Face, such as {SUGGESTED}, or a folder. Either must hold "
    "tokenizer.json and onnx/model.onnx."
)


def load_encoder(source: str | os.PathLike[str]) -> Encoder:
    """Read the encoder in a folder, or else download the one of that name."""
    name = os.fspath(source)
    if not find_spec("tokenizers"):
        raise InputError(NOT_INSTALLED.format("tokenizers"))
    folder = Path(name).expanduser()
    if folder.is_dir():
        return _read(folder.resolve().name, lambda file: _if_file(folder / file))
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise InputError(f"There is no folder {name!r}. {_REMEDY}")
    if not find_spec("huggingface_hub"):
        raise InputError(NOT_INSTALLED.format("huggingface_hub"))
    return _read(name, lambda file: _download(name, file))


def _if_file(path: Path) -> Path | None:
    return path if path.is_file() else None


def _download(name: str, file: str) -> Path | None:
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(name, file))
    except huggingface_hub.errors.EntryNotFoundError:  # also if the hub cannot be reached
        return None
    except Exception as error:  # its HTTP client's errors share no class with its own
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The text model {name!r} cannot be had: {cause} {_REMEDY}") from error


def _read(name: str, find: Callable[[str], Path | None]) -> Encoder:
    tokenizer = find("tokenizer.json")
    graph = tokenizer and next(filter(None, map(find, _GRAPHS)), None)
    if not tokenizer or not graph:
        raise InputError(
            f"No {'ONNX model' if tokenizer else 'tokenizer.json'} was found for the text model "
            f"{name!r}. {_REMEDY} A download needs the network."
        )
    pooling = find("1_Pooling/config.json")
    try:
        takes_first = pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
        truncation = json.loads(tokenizer.read_bytes()).get("truncation") or {}
        encoder = Encoder(
            name,
            np.fromfile(graph, np.uint8),
            np.fromfile(tokenizer, np.uint8),
            "first" if takes_first else "mean",
            min(truncation.get("max_length", Encoder.max_tokens), Encoder.max_tokens),
        )
        if not np.isfinite(encoder.vector("A long text. " * encoder.max_tokens)).all():
            raise ValueError("its vectors are not finite.")
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The text model {name!r} does not run as a sentence encoder in one ONNX file "
            f"({cause}). {_REMEDY}"
        ) from error
    return encoder
