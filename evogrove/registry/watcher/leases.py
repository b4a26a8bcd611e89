"""A watcher's claim on a version, so that others leave it alone while that watcher lives."""

import hashlib
import os
import secrets
import socket
import time
from contextlib import suppress
from typing import NamedTuple

import psutil
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.registry.explanations.attachment import Attachment

LEASE_SECONDS = 60
TOKEN_VARIABLE = "EVOGROVE_CLAIM"
_RUN_TAG = "evogrove.claim"
_SETTLE_SECONDS = 0.5


class Lease(NamedTuple):
    token: str
    host: str
    process: int
    expires: float

    @classmethod
    def parse(cls, text: str | None) -> "Lease | None":
        with suppress(ValueError):
            token, host, process, expires = (text or "").split()
            return cls(token, host, int(process), float(expires))
        return None

    @property
    def alive(self) -> bool:
        """On this host a dead watcher is seen at once; elsewhere when its lease runs out."""
        if self.host == _host():
            try:
                if psutil.Process(self.process).status() == psutil.STATUS_ZOMBIE:
                    return False
            except psutil.NoSuchProcess:
                return False
        return time.time() < self.expires


def take(attachment: Attachment) -> str | None:
    """The token of a new claim, or None if another watcher's claim came later and so stands."""
    token = secrets.token_hex(8)
    renew(attachment, token)
    time.sleep(_SETTLE_SECONDS)
    return token if holds(attachment, token) else None


def renew(attachment: Attachment, token: str) -> None:
    attachment.set(claim=f"{token} {_host()} {os.getpid()} {time.time() + LEASE_SECONDS:.0f}")


def holds(attachment: Attachment, token: str) -> bool:
    claim = Lease.parse(attachment.get("claim"))
    return claim is not None and claim.token == token


def run_tags() -> dict[str, str]:
    """What marks a run as made under the claim that this process was started for, if any."""
    return {_RUN_TAG: os.environ[TOKEN_VARIABLE]} if TOKEN_VARIABLE in os.environ else {}


def end_runs(token: str, status: str) -> None:
    """Close the run of a process that could not do so itself."""
    client = MlflowClient()
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    if token.isalnum():
        for unfinished in client.search_runs(
            experiments, f"tags.`{_RUN_TAG}` = '{token}' and status = 'RUNNING'"
        ):
            with suppress(MlflowException):  # it may be another user's
                client.set_terminated(unfinished.info.run_id, status)


def _host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:12]
