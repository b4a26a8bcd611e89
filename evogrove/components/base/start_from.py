"""The `start_from` parameter: the earlier model or explanation that a search starts from."""

import os
import pkgutil
import warnings

NONE = "none"


class InheritanceWarning(UserWarning):
    """Part of an earlier model or explanation could not be used, or there is none yet."""


def earlier_model(start_from: object, finder: str) -> object:
    """Return the stored model that `start_from` stands for, or None to start afresh.

    A URI is looked up by the function `finder` of `evogrove.registry.lineage`. That is imported
    only now, since the algorithms must work without MLflow.
    """
    if not isinstance(start_from, str | os.PathLike):
        return getattr(start_from, "model_", start_from)
    if start_from == NONE:
        return None
    found = pkgutil.resolve_name(f"evogrove.registry.lineage:{finder}")(os.fspath(start_from))
    if found is None:
        message = f"{start_from} has nothing to start from yet, so this search starts afresh."
        warnings.warn(message, InheritanceWarning, stacklevel=4)
    return found and found.model
