"""Whatever the release offered still works."""

from pathlib import Path

import pytest

from tests.released.promises import CLUSTER, promises
from tests.rigs.server import Server
from tests.support import eventually, roomfor_json

NEW_FIELDS = """
node_types: [{name: gpu, resources: {CPU: 8, GPU: 2}, price: 2}]
nodes:
  - {name: w1, type: gpu, available: {CPU: 4}, price: 1.5}
  - {name: old, type: gone, id: a1, resources: {CPU: 2}, retired: true, price: 1}
holders:
  - {name: replica, node: w1, resources: {CPU: 4, GPU: 2}, priority: 5, ends: false, comes_back: true, movable: true,
     owner: {kind: deployment, name: chat, setting: num_replicas, wanted: 2, running: 1}}
demands:
  - {name: second, resources: {GPU: 2}, owner: {kind: deployment, name: chat}}
  - {name: broken, resources: {CPU: 1}, state: starting, trouble: {reason: crashing, detail: it ran out of memory}}
gangs: [{name: group, bundles: [{GPU: 1}, {GPU: 1}], priority: 7, queue: research, tolerations: [{key: spot}]}]
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("serve"), "--file", CLUSTER) as running:
        yield running.ready()


def is_kept(promise, today):
    subject, requires, before = promise.partition(" requires:")
    if not requires:
        return promise in today
    now = [line.partition(" requires:")[2] for line in today if line.startswith(subject + requires)]
    return bool(now) and set(now[0].split()) <= set(before.split())


def test_commands_flags_json_fields_routes_metrics_and_python_names_are_kept():
    today = set(promises())
    released = Path(__file__).with_name("0.1.0.txt").read_text().splitlines()
    assert [promise for promise in released if not is_kept(promise, today)] == []


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("/?span=24h", "14 requests waiting"),
        ("/waiting?start=0", "pretrain"),
        ("/waiting?who=llm&at=0s", "as it was at"),
        ("/queues", "research"),
        ("/queues?name=search&span=7d", "Queue search"),
        ("/nodes?resource=CPU&name=w4&start=0", "Where the free CPU is"),
        ("/scaling", "Launch 1 gpu4 node"),
        ("/fit?resources=GPU%3D1&count=2&selector=zone%3Da&strategy=&queue=search", "Yes"),
    ],
)
def test_a_link_to_a_page_still_leads_there(server, address, shown):
    eventually(lambda: (reply := server.client.get(address)).is_success and shown in reply.text)


def test_the_released_client_reads_a_server_whose_cluster_has_new_fields(released_code, tmp_path):
    (tmp_path / "new.yaml").write_text(NEW_FIELDS)
    with Server(tmp_path, "--file", tmp_path / "new.yaml") as server:
        eventually(lambda: server.client.get("/api/v1/snapshot?at=0s").is_success)
        for when in ([], ["--at", "0s ago"]):
            why = roomfor_json("why", "--server", server.url, *when, env=released_code)
            assert {entry["name"] for entry in why["waiting"]} == {"second", "broken", "group"}
        newest = roomfor_json("snapshot", "--server", server.url)
    assert newest["holders"][0]["owner"]["setting"] == "num_replicas"


def test_todays_client_reads_the_released_server(released_code, tmp_path):
    with Server(tmp_path, "--file", CLUSTER, env=released_code) as server:
        assert roomfor_json("why", "--server", server.ready().url) == roomfor_json("why", "--file", CLUSTER)
        assert roomfor_json("why", "embed", "--server", server.url)["jobs"][0]["name"] == "embed"
