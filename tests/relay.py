"""A loopback port in front of a server, which a test can cut, deafen and mend."""

import socket
import threading
from contextlib import suppress


class Relay:
    """`on_request` sees what clients send, and `on_reply` what they are about to get."""

    def __init__(self, target):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.uri = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.target, self.links = target, []
        self.up, self.deaf = True, False
        self.on_request = self.on_reply = lambda chunk: None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.cut()
        self.listener.close()

    def cut(self, seconds=None):
        self.up = False
        for link in self.links:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
        if seconds:
            threading.Timer(seconds, self.mend).start()

    def mend(self):
        self.up, self.deaf = True, False

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                if not self.up:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self.target))
                self.links += [near, far]
                for ends in ((near, far, "on_request"), (far, near, "on_reply")):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink, hook):
        with suppress(OSError):
            while chunk := source.recv(65536):
                getattr(self, hook)(chunk)
                if not self.deaf:
                    sink.sendall(chunk)
            sink.shutdown(socket.SHUT_RDWR)
