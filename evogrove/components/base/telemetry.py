"""Switches off the usage reports of our dependencies. Every model that we log carries a copy."""

import os

_OPT_OUTS = {
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime reads it once, when it is imported
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",  # H2O's client and its Java server
}


def switch_off_telemetry() -> None:
    """Opt out for this process and its children. A variable that the user has set stays."""
    for name, value in _OPT_OUTS.items():
        os.environ.setdefault(name, value)
