"""An `external` node provider, as a user would write one. Its cloud is a JSON file, which tests read and edit."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

from filelock import FileLock
from ray.autoscaler.batching_node_provider import BatchingNodeProvider, NodeData
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.node_provider import NodeProvider


@contextlib.contextmanager
def cloud(path):
    """`fault` strikes the next launch. `lag` is how many seconds a new machine stays out of the listing."""
    with FileLock(f"{path}.lock"):
        state = {"machines": {}, "fault": None, "lag": 0} | (
            json.loads(Path(path).read_text()) if Path(path).exists() else {}
        )
        yield state
        Path(path).write_text(json.dumps(state))


class FileCloud(NodeProvider):
    def non_terminated_nodes(self, tag_filters):
        with self._cloud() as state:
            return [
                name for name, each in state["machines"].items() if each["running"] and each["listed_at"] <= time.time()
            ]

    def node_tags(self, node_id):
        with self._cloud() as state:
            return state["machines"][node_id]["tags"]

    def internal_ip(self, node_id):
        return None

    def create_node(self, node_config, tags, count):
        with self._cloud() as state:
            fault, state["fault"] = state["fault"], None
        if fault == "no capacity":
            raise NodeLaunchException("Stockout", "none left", None)
        for made in range(count + 1):
            if fault == f"killed after {made}":
                os.kill(os.getpid(), signal.SIGKILL)
            if fault == f"timeout after {made}":
                raise TimeoutError("no reply")
            if fault == f"error after {made}":
                raise RuntimeError("AllocationFailed")
            if made < count:
                with self._cloud() as state:
                    machine = {"tags": tags, "running": True, "listed_at": time.time() + state["lag"]}
                    state["machines"][f"vm-{len(state['machines'])}"] = machine
        while fault == "slow" and not Path(f"{self.provider_config['file']}.done").exists():
            time.sleep(0.05)
        return {f"short-name-{number}": {} for number in range(count)} if fault == "other names" else None

    def safe_to_scale(self):
        with self._cloud() as state:
            return not state.get("busy")

    def is_readonly(self):
        with self._cloud() as state:
            return bool(state.get("read_only"))

    def terminate_node(self, node_id):
        with self._cloud() as state:
            if state["machines"][node_id].get("protected"):
                raise PermissionError("it is protected")
            state["machines"][node_id]["running"] = False
            fault, state["fault"] = state["fault"], None
        if fault == "killed after terminating":
            os.kill(os.getpid(), signal.SIGKILL)

    def _cloud(self):
        return cloud(self.provider_config["file"])


class Manager(BatchingNodeProvider):
    """A cluster manager that notes the numbers it is given, and makes workers only when the test calls `catch_up`."""

    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        self.workers, self.wanted = {}, {}

    def get_node_data(self):
        return dict(self.workers)

    def submit_scale_request(self, request):
        self.wanted = {name: count for name, count in request.desired_num_workers.items() if count}
        self.workers = {name: each for name, each in self.workers.items() if name not in request.workers_to_delete}

    def catch_up(self, replica=None):
        for kind, count in self.wanted.items():
            self.workers |= {f"{kind}{n}": NodeData("worker", kind, None, "up-to-date", replica) for n in range(count)}
