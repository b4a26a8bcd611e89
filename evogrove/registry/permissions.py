"""Working within what a user may do in the store."""

import errno

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

_FORBIDDEN = ("PERMISSION_DENIED", "AccessDenied", 403, errno.EACCES, errno.EPERM, errno.EROFS)


def is_forbidden(error: Exception) -> bool:
    """By the file system, by MLflow's server or by a cloud's store. Some only wrap the cause."""
    response = getattr(error, "response", None)
    codes = (
        getattr(error, "error_code", None),
        getattr(error, "errno", None),
        getattr(error, "code", None),
        response.get("Error", {}).get("Code")
        if isinstance(response, dict)
        else getattr(response, "status_code", None),
    )
    cause = error.__cause__ or error.__context__
    return any(code in _FORBIDDEN for code in codes) or (
        isinstance(cause, Exception) and is_forbidden(cause)
    )


def remove_tag(name: str, version: str, key: str) -> None:
    """MLflow lets only a model's managers delete a tag, so those who may edit it empty it."""
    client = MlflowClient()
    try:
        client.delete_model_version_tag(name, version, key)
    except MlflowException as error:
        if not is_forbidden(error):
            raise
        client.set_model_version_tag(name, version, key, "")
