"""Checks `output` before any work is done: it must be writable, and cost the user no file."""

import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from evogrove.components.base.errors import InputError, quoted_list
from evogrove.components.persistence.output_folder import users_files

_OF_ALL = ("settings.json", "report.html", "summary.md")
_OF_MODELS = (*_OF_ALL, "columns.csv", "tree.json", "tree.svg", "reference")
SEARCH_FILES = (
    *_OF_MODELS, "model", "model.onnx", "leaderboard.csv", "importance.csv", "dependence.csv",
    "slices.csv", "group_ratios.csv", "descent.csv", "features.csv", "failures.csv", "backtest.csv",
)  # fmt: skip
EXPLANATION_FILES = (
    *_OF_MODELS, "surrogate", "explanation.json", "front", "front.csv", "rules.txt", "rules.csv",
    "classes.csv", "importance.csv", "dependence.csv", "agreement.csv", "changes.txt",
    "differences.txt",
)  # fmt: skip
TRADEOFF_FILES = (
    *_OF_MODELS, "white_box", "non_white_box", "white_box.svg", "white_box.csv", "searches.csv",
    "selections.csv", "trials.csv", "curve.csv",
)  # fmt: skip
EVALUATION_FILES = (
    *_OF_ALL, "slices.csv", "classes.csv", "drift.csv", "rules.csv", "importance.csv",
    "changes.csv", "differences.txt", "periods.csv", "group_ratios.csv",
)  # fmt: skip
STATUS_FILES = _OF_ALL


def check_output_folder(
    output: str | Path | None, names: Collection[str], inputs: Iterable[object]
) -> None:
    """Check a folder into which a job may write these `names`, after it has read the `inputs`."""
    if not output:
        return
    folder = Path(output)
    for source in (each for each in inputs if isinstance(each, str)):
        path = Path(source).expanduser().resolve()
        if any(path.is_relative_to((folder / name).resolve()) for name in names):
            raise InputError(f"{source} is an input, and would be lost. Choose another `output`.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        taken = users_files(folder, names)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose another `output`."
        ) from error
    if taken:
        raise InputError(
            f"The job could replace {quoted_list(map(str, taken), 3)}, which evogrove did not "
            "write, or someone has changed since. Move that away, or choose another `output`."
        )


def checked_output_path(
    output: str | None, default_name: str, endings: Collection[str], inputs: Iterable[object]
) -> Path | None:
    """Check the output of a job that writes one file. A path without an ending is a folder."""
    if not output:
        return None
    path = Path(output)
    if not path.suffix or path.is_dir():
        check_output_folder(path, ["summary.md"], ())
        path /= default_name
    if path.suffix.lower() not in endings:
        raise InputError(
            f"The result is a {' or '.join(endings)} file, so it cannot be {path.name}. "
            "Give `output` that ending, or name a folder."
        )
    final = path.resolve()
    check_output_folder(final.parent, [final.name], inputs)
    return path
