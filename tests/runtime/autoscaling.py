"""`roomfor autoscale` as a user runs it, beside a real Ray."""

import contextlib
import signal
import subprocess

import psutil

from tests.support import ROOMFOR, eventually, roomfor_json


class Autoscaler:
    def __init__(self, ray, config, *flags, env=None):
        self._ray, self._log = ray, ray.folder / f"autoscale-{id(self)}.log"
        command = [ROOMFOR, "autoscale", "--config", config, "--interval=0.5", "--port=0", "--history-days=0", *flags]
        with self._log.open("w") as output:
            self.process = ray.spawn(command, env, stdout=output, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    def says(self, text, times=1, seconds=150):
        def check():
            assert self.log.count(text) >= times, self.log
            return True

        eventually(lambda: self.process.poll() is not None or check(), seconds)
        check()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log
        assert "Traceback" not in self.log


def workers(ray):
    return {node["name"]: node for node in roomfor_json("status", env=ray.env)["nodes"] if node["name"] != "head"}


def stock_status(ray):
    return subprocess.run([ray.bin / "ray", "status"], env=ray.env, capture_output=True, text=True, check=True).stdout


def worker_processes(ray, mark="RAY_NODE_TYPE_NAME"):
    """Workers outlive the autoscaler, so they are found by this cluster's own folder in their environment."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            tags = process.environ()
            if tags.get("RAY_TMPDIR") == str(ray.folder) and mark in tags:
                found.append(process)
    return found


@contextlib.contextmanager
def ending_workers(ray):
    try:
        yield
    finally:
        for process in worker_processes(ray, mark="RAY_TMPDIR"):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
