"""A real `roomfor serve` process."""

import os
import subprocess

import httpx

from tests.rigs.ray import free_port
from tests.support import ROOMFOR, eventually


class Server:
    def __init__(self, folder, *arguments, env=None, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.history, self.log = folder / "history.sqlite", folder / "serve.log"
        flags = ["--port", self.port, "--interval", 0.2, "--history", self.history, *arguments]
        self._command, self._env = [ROOMFOR, "serve", *map(str, flags)], os.environ | (env or {})
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=30)

    def __enter__(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, env=self._env, stderr=log)
        eventually(self._answers)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        assert self.process.wait(30) == 0 and "Traceback" not in self.log.read_text(), self.log.read_text()

    def ready(self):
        eventually(lambda: self.client.get("/readyz").is_success)
        return self

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(self.log.read_text())
        try:
            return self.client.get("/healthz").is_success
        except httpx.TransportError:
            return False
