"""What DCGM's exporter has recorded in a Prometheus, laid over a snapshot's nodes."""

import time
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roomfor.clients.server_address import token_from, without_proxy
from roomfor.errors import InputError
from roomfor.model.nodes import GpuActivity
from roomfor.model.snapshot import Snapshot

TOKEN = "ROOMFOR_PROMETHEUS_TOKEN"
LOOK_BACK_SECONDS = 48 * 3600
_STEP_SECONDS = 5 * 60
_REFRESH_SECONDS = 60
_TIMEOUT_SECONDS = 20
_BUSY = 0.01  # an engine that does nothing still shows a little noise

# Under MIG, GPU_UTIL is absent or 0 however busy a slice is. A new holder starts a new series, hence the grouping.
_WHOLE, _ENGINE = 'DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""}', "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
_EACH = "max by (UUID, GPU_I_ID)"
_PEAK = f"({_EACH} (max_over_time({_WHOLE}[{_STEP_SECONDS}s])) or {_EACH} (max_over_time({_ENGINE}[{_STEP_SECONDS}s])))"
_RECENT = "(last_over_time({whole}[2m] @ {now}) or on (UUID, GPU_I_ID) last_over_time({engine}[2m] @ {now}))"
_NODE_LABELS = ("Hostname", "hostname", "node", "kubernetes_node", "instance")
# Prometheus renames the holder's labels where they clash with the exporter's own.
_POD_LABELS = (("exported_namespace", "exported_pod"), ("pod_namespace", "pod_name"), ("namespace", "pod"))


class _Sample(Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Data(Struct):
    result: list[_Sample]


class _Reply(Struct):
    data: _Data | None = None
    error: str = ""


class _Device(NamedTuple):
    series: list[dict[str, str]]  # the labels of each. A shared card has one for each holder
    idle_seconds: float


class DcgmActivity:
    """A Prometheus that fails costs the readings, and never the answer."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
                raise ValueError
            token = token_from(TOKEN)
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            self._client = httpx.Client(base_url=parts.geturl(), headers=headers, mounts=without_proxy(parts.hostname))
        except (ValueError, httpx.InvalidURL):
            raise InputError(
                f"--prometheus takes an address such as http://host:9090. A token goes in {TOKEN}."
            ) from None
        self._devices: list[_Device] = []
        self._problem: str | None = None
        self._read_at = float("-inf")

    def annotate(self, snapshot: Snapshot) -> Snapshot:
        if time.monotonic() - self._read_at > _REFRESH_SECONDS:
            self._devices, self._problem = [], None
            try:
                self._devices = self._read(time.time())
            except (httpx.HTTPError, ValueError) as error:
                self._problem = f"The Prometheus at {self._client.base_url} gave no GPU activity: {error}"
            self._read_at = time.monotonic()
        activity = _by_node(self._devices, snapshot)
        if not activity:
            problem = (
                self._problem or f"The Prometheus at {self._client.base_url} has no recent DCGM metrics of these nodes."
            )
            return replace(snapshot, warnings=(*snapshot.warnings, problem))
        nodes = (replace(node, gpu_activity=tuple(activity.get(node.name, ()))) for node in snapshot.nodes)
        return replace(snapshot, nodes=tuple(nodes))

    def _read(self, now: float) -> list[_Device]:
        recent = _RECENT.format(whole=_WHOLE, engine=_ENGINE, now=f"{now:.3f}")
        series = defaultdict(list)
        for sample in self._query(recent, now):
            series[_device(sample)].append(sample.metric)
        quiet_now = {_device(sample) for sample in self._query(f"{_PEAK} < {_BUSY}", now)}
        # The last step at which each was busy, or had no reading.
        not_idle = f"timestamp({_EACH} {recent} unless {_PEAK} < {_BUSY})"
        steps = self._query(f"max_over_time({not_idle}[{LOOK_BACK_SECONDS}s:{_STEP_SECONDS}s])", now)
        last = {_device(sample): float(sample.value[1]) for sample in steps}
        # Readings may have begun only at the end of the step after that one.
        idle = {key: max(now - last[key] - _STEP_SECONDS, 0) if key in last else LOOK_BACK_SECONDS for key in quiet_now}
        return [_Device(labels, round(idle.get(key, 0))) for key, labels in series.items() if key[0]]

    def _query(self, query: str, now: float) -> list[_Sample]:
        response = self._client.post(
            "api/v1/query", data={"query": query, "time": f"{now:.3f}"}, timeout=_TIMEOUT_SECONDS
        )
        if response.status_code in (401, 403):
            raise ValueError(f"it refused the request. A token goes in {TOKEN}.")
        try:
            reply = msgspec.json.decode(response.content, type=_Reply)
        except msgspec.DecodeError:
            raise ValueError(f"it answered {response.status_code}, and not as a Prometheus does.") from None
        if reply.data is None:
            raise ValueError(reply.error[:200] or f"it answered {response.status_code}.")
        return reply.data.result


def _device(sample: _Sample) -> tuple[str, str]:
    return sample.metric.get("UUID", ""), sample.metric.get("GPU_I_ID", "")


def _by_node(devices: list[_Device], snapshot: Snapshot) -> dict[str, list[GpuActivity]]:
    if not devices:
        return {}
    names = defaultdict(set)
    for node in snapshot.nodes:
        for name in filter(
            None, (node.name, node.address, node.instance_id, node.labels.value("kubernetes.io/hostname"))
        ):
            names[name].add(node.name)
    pods = {holder.name: holder for holder in snapshot.holders}
    activity = defaultdict(list)
    for device in devices:
        labels = device.series[0]
        named = (f"{one.get(space)}/{one.get(pod)}" for one in device.series for space, pod in _POD_LABELS)
        there = [pods[name] for name in dict.fromkeys(named) if name in pods]
        hosts = (labels[key] for key in _NODE_LABELS if key in labels)
        forms = (form for host in hosts for form in (host, host.rpartition(":")[0], host.partition(".")[0]))
        # Several nodes on one machine share its address, which then identifies none of them.
        matches = [min(names[form]) for form in forms if len(names.get(form, ())) == 1]
        if node_name := next(iter([*(pod.node for pod in there), *matches]), None):
            # `pod` may be the exporter itself, which holds no GPU.
            holders = (pod.name for pod in there if any("gpu" in n.lower() or "/mig-" in n for n in pod.resources))
            is_slice = bool(labels.get("GPU_I_ID"))
            activity[node_name].append(
                GpuActivity(device.idle_seconds, tuple(holders), labels.get("modelName"), is_slice)
            )
    return activity
