"""Recognises and works around a store's refusals to users with limited permissions."""

import errno

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

_DENIED_CODES = ("PERMISSION_DENIED", "AccessDenied", 403, errno.EACCES, errno.EPERM, errno.EROFS)


def is_forbidden(error: Exception) -> bool:
    """Return whether an error or its cause is a denial by the file system, MLflow or a cloud."""
    codes = [getattr(error, name, None) for name in ("error_code", "errno", "code")]
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # from botocore
        codes.append(response.get("Error", {}).get("Code"))
    else:
        codes.append(getattr(response, "status_code", None))
    if any(code in _DENIED_CODES for code in codes):
        return True
    cause = error.__cause__ or error.__context__
    return isinstance(cause, Exception) and is_forbidden(cause)


def remove_tag(name: str, version: str, key: str) -> None:
    """Delete a version's tag, or empty it if the user may edit the model but not manage it."""
    client = MlflowClient()
    try:
        client.delete_model_version_tag(name, version, key)
    except MlflowException as error:
        if not is_forbidden(error):
            raise
        client.set_model_version_tag(name, version, key, "")
