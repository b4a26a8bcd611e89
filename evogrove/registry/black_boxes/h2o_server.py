"""A private H2O server on loopback that lives as long as a `with` block."""

import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from evogrove.components.base.errors import InputError, JobError, import_extra
from evogrove.components.execution.orphans import kill_family
from evogrove.components.persistence.scratch import scratch_folder

_LOOPBACK = "127.0.0.1"
_START_SECONDS = 120


@contextmanager
def running_h2o() -> Iterator[ModuleType]:
    """Start Java, connect the `h2o` module to it and yield that module.

    `h2o.init` is avoided, because it looks for peers by multicast and may join another cluster.
    """
    h2o = import_extra("h2o", "h2o")
    if h2o.connection() is not None and h2o.connection().connected:
        yield h2o  # the module holds one connection, so a nested block shares it
        return
    if shutil.which("java") is None:
        raise InputError("H2O models need Java. Install Java 17 and put `java` on the PATH.")
    jar = Path(h2o.__path__[0], "backend", "bin", "h2o.jar")
    port = _free_port_pair()
    with scratch_folder() as folder:
        peers = folder / "flatfile"
        peers.write_text(f"{_LOOPBACK}:{port}\n")
        command = ["java", "-jar", str(jar), "-name", secrets.token_hex(8), "-port", str(port)]
        command += ["-ip", _LOOPBACK, "-web_ip", _LOOPBACK, "-flatfile", str(peers)]
        command += ["-ice_root", str(folder), "-log_level", "ERRR"]
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            _connect(h2o, server, port)
            h2o.no_progress()
            yield h2o
        finally:
            if h2o.connection() is not None:
                h2o.connection().close()
            kill_family(server.pid)  # `java` may be a launcher
            server.wait()


def _free_port_pair() -> int:
    """Return a free port whose successor is free too, because H2O listens on both."""
    while True:
        with socket.create_server((_LOOPBACK, 0)) as first:
            port = int(first.getsockname()[1])
            try:
                socket.create_server((_LOOPBACK, port + 1)).close()
            except (OSError, OverflowError):
                continue
            return port


def _connect(h2o: ModuleType, server: subprocess.Popen[bytes], port: int) -> None:
    give_up_at = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < give_up_at:
        try:
            h2o.connect(url=f"http://{_LOOPBACK}:{port}", verbose=False)
            return
        except (h2o.exceptions.H2OConnectionError, h2o.exceptions.H2OServerError):
            time.sleep(0.3)
    raise JobError("H2O's Java server did not start. Check that `java -version` shows 8 to 17.")
