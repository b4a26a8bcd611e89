"""Switches off the usage reports that our dependencies send by default."""

import os


def switch_off_telemetry() -> None:
    """Opt out, unless the user has chosen. A library reads its variable when it is imported."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
