"""cgroup v2, which the test machines do not offer, and other layouts, as file trees."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roomfor.probe import host
from roomfor.probe.machine import Probe
from tests.support import roomfor_json, shared

GIB = 2**30
HOST = {
    "proc/meminfo": f"MemTotal: {200 * 2**20} kB\nMemAvailable: {150 * 2**20} kB\n",
    "sys/devices/system/cpu/online": "0-191\n",
}
POD, OWN = "sys/fs/cgroup/pod", "sys/fs/cgroup/pod/app"
V2 = HOST | {
    "proc/self/cgroup": "0::/pod/app\n",
    "proc/self/mountinfo": "30 24 0:27 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
    f"{OWN}/memory.max": "max\n",
    f"{OWN}/memory.current": f"{7 * GIB}\n",
    f"{OWN}/memory.stat": f"inactive_file {GIB}\nactive_file {4 * GIB}\n",
    f"{OWN}/memory.events": "oom 3\noom_kill 2\n",
    f"{OWN}/cpu.max": "max 100000\n",
    f"{OWN}/cpu.stat": "usage_usec 5\nnr_periods 10\nnr_throttled 4\n",
}
V1 = HOST | {
    "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n",
    "proc/self/mountinfo": (
        "1 0 0:1 /docker/abc /sys/fs/cgroup/my\\040memory ro - cgroup cgroup rw,memory\n"
        "2 0 0:2 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
    ),
    "sys/fs/cgroup/my memory/memory.limit_in_bytes": f"{8 * GIB}\n",
    "sys/fs/cgroup/my memory/memory.usage_in_bytes": f"{15 * GIB // 2}\n",
    "sys/fs/cgroup/my memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {5 * GIB}\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.shares": "102\n",
}


def write(root, tree):
    for name, content in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root


def test_v1_counts_the_working_set_and_keeps_a_fraction_of_a_core(tmp_path):
    node = roomfor_json("node", "--root", write(tmp_path, V1))
    assert (node["memory"]["limit"], node["memory"]["used"], node["memory"]["share"]) == (8 * GIB, 2.5 * GIB, 0.3125)
    assert (node["cpu"]["limit"], node["cpu"]["used"], node["cpu"]["limit_from"]) == (
        0.5,
        None,
        "/docker/abc (cpu.cfs_quota_us)",
    )


def test_v2_gives_use_with_and_without_active_cache(tmp_path):
    memory = Probe(write(tmp_path, V2)).read().memory
    assert (memory.used, memory.used_without_cache, memory.oom_kills) == (6 * GIB, 2 * GIB, 2)
    assert (memory.limit, memory.limit_from) == (200 * GIB, "host")


@pytest.mark.parametrize(
    ("more", "cores", "memory"),
    [
        ({f"{POD}/memory.max": "20000000000"}, 192, 20 * 10**9),
        ({f"{OWN}/memory.max": str(900 * GIB), f"{OWN}/cpu.max": "50000000 100000"}, 192, 200 * GIB),
        ({f"{OWN}/cpuset.cpus": "12,52"}, 2, 200 * GIB),
        ({f"{OWN}/cpuset.cpus": "", f"{POD}/cpuset.cpus.effective": "0-3,8"}, 5, 200 * GIB),
        ({f"{OWN}/cpu.max": "150000"}, 1.5, 200 * GIB),
        ({f"{OWN}/cpu.max": "400000 100000", f"{POD}/cpu.max": "12500 50000"}, 0.25, 200 * GIB),
    ],
)
def test_a_limit_is_the_smallest_of_the_host_every_ancestor_and_the_cpuset(tmp_path, more, cores, memory):
    reading = Probe(write(tmp_path, V2 | more)).read()
    assert (reading.cpu.limit, reading.memory.limit) == (cores, memory)


def test_v1_sees_a_limit_on_an_ancestor_that_is_out_of_sight(tmp_path):
    hidden = {"sys/fs/cgroup/my memory/memory.stat": f"total_inactive_file 0\nhierarchical_memory_limit {GIB}\n"}
    assert Probe(write(tmp_path, V1 | hidden)).read().memory.limit == GIB


def test_files_that_vanish_give_unknown_not_zero(tmp_path):
    probe = Probe(write(tmp_path, V2))
    for name in ("memory.current", "cpu.stat", "memory.events"):
        (tmp_path / OWN / name).unlink()
    reading = probe.read()
    assert (reading.memory.used, reading.cpu.used, reading.memory.oom_kills) == (None, None, None)


@given(st.sampled_from([V1, V2]), st.data())
def test_any_file_may_hold_anything(tmp_path_factory, tree, data):
    damage = data.draw(st.dictionaries(st.sampled_from(sorted(tree)), st.text("0123456789 -,:/\\\n\0max."), max_size=3))
    reading = Probe(write(tmp_path_factory.mktemp("tree"), tree | damage)).read()
    assert all(
        figure is None or figure >= 0 for figure in (reading.memory.used, reading.memory.limit, reading.cpu.limit)
    )


def test_without_cgroups_the_hosts_figures_are_given_and_said_to_be(tmp_path):
    reading = Probe(write(tmp_path, HOST)).read()
    assert (reading.cpu.limit, reading.memory.used, reading.cgroups) == (192, 50 * GIB, None)
    assert "host's figures" in reading.notes[0]


def test_without_proc_psutil_gives_the_same_host():
    with_proc, without = host.read_host(Path("/")), host._without_proc()
    assert (without.cpus, without.memory) == (with_proc.cpus, with_proc.memory)


def test_a_real_pods_tree():
    reading = Probe(shared("field/files/cgroup/elastic-amzn2"), "493239").read()
    assert (reading.memory.limit, round(reading.memory.used / GIB, 2)) == (2 * GIB, 1.06)


def test_a_whole_v2_node_is_measured_as_the_kubelet_does_whatever_limits_the_agent_has(tmp_path):
    node = {
        "node/cgroup.controllers": "cpu memory\n",
        "node/memory.stat": f"anon {9 * GIB}\nfile {4 * GIB}\ninactive_file {3 * GIB}\n",
    }
    for name, text in (V2 | node | {f"{OWN}/memory.max": f"{GIB}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    memory = Probe(tmp_path, node_cgroups=tmp_path / "node").read().memory
    assert (memory.limit, memory.used) == (200 * GIB, 10 * GIB)
