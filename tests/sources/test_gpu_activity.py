"""A real Prometheus, filled with the series that DCGM's exporter writes."""

import json
import shutil
import subprocess
import time

import httpx
import pytest

from roomfor.errors import InputError
from roomfor.runtime.redaction import redacted
from roomfor.runtime.sources import SourceChoice
from roomfor.sources import snapshot_file
from tests.rigs.ray import free_port
from tests.sources.kubernetes import manifests as m
from tests.support import require, roomfor, wait_for_server

HOUR = 3600
UTIL, ENGINE = "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
EXPORTER = {"namespace": "monitoring", "pod": "dcgm-1", "Hostname": "dcgm-1", "modelName": "NVIDIA H100 80GB HBM3"}


def held_by(pod):
    return EXPORTER | {"exported_namespace": "lab", "exported_pod": pod}


# Each gives its value so many seconds ago, or None for no sample.
SERIES = [
    (UTIL, {"UUID": "0"} | held_by("earlier"), lambda ago: 90 if ago > 3 * HOUR else None),
    (UTIL, {"UUID": "0"} | held_by("notebook"), lambda ago: None if ago > 3 * HOUR else 0),
    (UTIL, {"UUID": "1"} | held_by("bursts"), lambda ago: 80 if ago == 20 * 60 else 0),
    (UTIL, {"UUID": "2"} | held_by("unwatched"), lambda ago: None if 1200 < ago < 2 * HOUR else 0),
    (UTIL, {"UUID": "3"} | held_by("lost"), lambda ago: 0 if ago > 600 else None),
    (UTIL, {"UUID": "4", "GPU_I_ID": "7"} | held_by("sliced"), lambda ago: 0),
    (ENGINE, {"UUID": "4", "GPU_I_ID": "7"} | held_by("sliced"), lambda ago: 0.6),
    (UTIL, {"UUID": "5", "instance": "n2:9400"}, lambda ago: 0),
]
ITEMS = [
    m.node("n1", gpu=4, **{"nvidia.com/mig-1g.10gb": 7}),
    m.node("n2", gpu=1),
    m.pod("monitoring/dcgm-1", on="n1", cpu=1),
    *(m.pod(f"lab/{name}", on="n1", gpu=1) for name in ("notebook", "bursts", "unwatched", "lost")),
    m.pod("lab/sliced", on="n1", **{"nvidia.com/mig-1g.10gb": 1}),
    m.pod("other/alone", on="n2", gpu=1),
    m.pod("other/train", gpu=1),
]


@pytest.fixture
def dump(tmp_path):
    (tmp_path / "dump.json").write_text(m.dump(*ITEMS))
    return str(tmp_path / "dump.json")


@pytest.fixture
def prometheus(tmp_path):
    require(shutil.which("prometheus") and shutil.which("promtool"), "prometheus")
    now, lines = int(time.time()), []
    for metric, labels, value in sorted(SERIES, key=lambda series: series[0]):
        named = ",".join(f'{key}="{text}"' for key, text in labels.items())
        samples = ((ago, value(ago)) for ago in range(5 * HOUR, -300, -30))
        lines += [f"{metric}{{{named}}} {found} {now - ago}" for ago, found in samples if found is not None]
    (tmp_path / "past.txt").write_text("\n".join([*lines, "# EOF\n"]))
    (tmp_path / "config.yaml").write_text("{}")
    fill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", tmp_path / "past.txt", tmp_path / "data"]
    subprocess.run(fill, check=True, capture_output=True)
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "prometheus.log"
    flags = f"--config.file={tmp_path}/config.yaml --storage.tsdb.path={tmp_path}/data --web.listen-address={address}"

    def is_ready():
        try:
            return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with log.open("w") as output, subprocess.Popen(["prometheus", *flags.split()], stderr=output) as server:
        try:
            wait_for_server(server, log, is_ready)
            yield address
        finally:
            server.terminate()


@pytest.mark.real
def test_only_gpus_that_were_watched_and_did_nothing_are_idle(prometheus, dump):
    answer = json.loads(roomfor("jobs", "--idle", "1h", "--json", "--file", dump, "--prometheus", prometheus).stdout)
    idle = {job["id"]: job["idle_seconds"] for job in answer["jobs"]}
    assert idle.keys() == {"other/alone", "lab/notebook"}
    assert 3 * HOUR - 660 <= idle["lab/notebook"] <= 3 * HOUR + 300
    assert 5 * HOUR - 660 <= idle["other/alone"] <= 5 * HOUR + 300
    assert [one["name"] for one in answer["would_start"]] == ["other/train"]

    snapshot = SourceChoice(files=[dump], prometheus=prometheus).read(names=True)
    assert [node.gpu_model for node in snapshot.nodes] == ["H100", None]
    assert "notebook" not in snapshot_file.to_text(redacted(snapshot, ["other"]))


def test_a_prometheus_that_is_down_costs_only_the_readings(dump):
    snapshot = SourceChoice(files=[dump], prometheus=f"127.0.0.1:{free_port()}").read(names=True)
    assert "gave no GPU activity" in snapshot.warnings[-1] and len(snapshot.nodes) == 2


def test_a_password_in_the_address_is_refused_and_not_repeated(dump):
    with pytest.raises(InputError, match="ROOMFOR_PROMETHEUS_TOKEN") as refusal:
        SourceChoice(files=[dump], prometheus="http://ann:hunter2@127.0.0.1:9090").read(names=True)
    assert "hunter2" not in str(refusal.value)
