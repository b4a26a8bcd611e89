import subprocess
import sys
import threading

from evogrove.components.execution.orphans import wait_until_orphaned


def test_the_process_that_is_waited_for_need_not_be_the_direct_parent():
    """In a Windows venv a launcher stands between the two."""
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as starter:
        waiting = threading.Thread(target=wait_until_orphaned, args=(starter.pid,), daemon=True)
        waiting.start()
        waiting.join(0.2)
        waited = waiting.is_alive()
        starter.kill()
        waiting.join(30)  # before it is reaped
        assert waited and not waiting.is_alive()
    wait_until_orphaned(starter.pid)
