"""Leases on model versions, which keep two watchers from explaining the same one.

A lease is the version's `claim` tag. Its watcher renews it while working, so the lease expires if
that watcher dies.
"""

import hashlib
import os
import secrets
import socket
import time
from contextlib import suppress
from typing import NamedTuple

import mlflow
import psutil
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from evogrove.registry.explanations.attachment import Attachment

LEASE_SECONDS = 60
TOKEN_VARIABLE = "EVOGROVE_CLAIM"
"""The environment variable that gives a watcher's child process the token of its lease."""
_RUN_TAG = "evogrove.claim"
_SETTLE_SECONDS = 0.5
"""How long a watcher waits to see whether another overwrites the lease that it has just written."""


class Lease(NamedTuple):
    """A parsed `claim` tag. `host` is a hash of the host's name, and `expires` is a Unix time."""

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
        """False once the lease expires, or as soon as its watcher dies if that ran on this host."""
        if self.host == _host():
            try:
                if psutil.Process(self.process).status() == psutil.STATUS_ZOMBIE:
                    return False
            except psutil.NoSuchProcess:
                return False
        return time.time() < self.expires


def take(attachment: Attachment) -> str | None:
    """Take a lease and return its token, or None if another watcher took it at the same time."""
    token = secrets.token_hex(8)
    renew(attachment, token)
    time.sleep(_SETTLE_SECONDS)
    return token if holds(attachment, token) else None


def renew(attachment: Attachment, token: str) -> None:
    attachment.set(claim=f"{token} {_host()} {os.getpid()} {time.time() + LEASE_SECONDS:.0f}")


def holds(attachment: Attachment, token: str) -> bool:
    lease = Lease.parse(attachment.get("claim"))
    return lease is not None and lease.token == token


def run_tags() -> dict[str, str]:
    """Return the tag by which `end_runs` finds this process's run, if it works under a lease."""
    return {_RUN_TAG: os.environ[TOKEN_VARIABLE]} if TOKEN_VARIABLE in os.environ else {}


def end_runs(token: str, status: str) -> None:
    """End the runs that a killed or crashed process left open under this lease."""
    if token.isalnum():
        for unfinished in mlflow.search_runs(
            filter_string=f"tags.`{_RUN_TAG}` = '{token}' and status = 'RUNNING'",
            search_all_experiments=True,
            output_format="list",
        ):
            with suppress(MlflowException):  # it may be another user's
                MlflowClient().set_terminated(unfinished.info.run_id, status)


def _host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:12]
