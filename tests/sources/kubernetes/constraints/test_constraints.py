import json

import pytest

from roomfor.documents import Document
from roomfor.sources import snapshot_file
from tests.sources.kubernetes.manifests import (
    HOST,
    ZONE,
    affinity,
    container,
    near,
    node,
    pod,
    read,
    reasons,
    spread,
    verdict,
    waiting,
)

ZONES = [node(name, {ZONE: name[0]}) for name in ("a1", "a2", "b1")]
WEB = {"app": "web"}
CORDONED = node("a", spec={"unschedulable": True})


def replicas(count, spec, **requests):
    return [pod(f"web-{n}", labels=WEB, owner="StatefulSet/web", spec=spec, **requests) for n in range(count)]


def test_a_fragmented_pod_is_told_from_an_impossible_one():
    nodes = [node(name, gpu=8) for name in "ab"] + [pod(f"on-{name}", on=name, gpu=1) for name in "ab"]
    eight, sixteen = waiting(read(*nodes, pod("eight", gpu=8), pod("sixteen", gpu=16)))
    assert (eight.reason, sixteen.reason) == ("fragmented", "too_large")
    assert eight.remedies[0] == "stop pod default/on-a on a"


def test_the_taint_is_named_and_a_preference_is_no_taint():
    taints = [{"key": "team", "value": "ml", "effect": "NoSchedule"}, {"key": "old", "effect": "PreferNoSchedule"}]
    entry = verdict(node("a", spec={"taints": taints}), pod("p", cpu=1))
    assert (entry.reason, entry.remedies[0]) == ("no_matching_node", "tolerate team=ml:NoSchedule")
    assert "old" not in entry.message


def test_the_selector_term_that_matches_nothing_is_named():
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["c"]}]}
    entry = verdict(*ZONES, pod("p", cpu=1, spec=affinity("nodeAffinity", term)))
    assert entry.reason == "no_matching_node"
    assert f"Nodes have {ZONE}=a or b" in entry.message


@pytest.mark.parametrize(
    ("ailing", "state", "note"),
    [
        (CORDONED, "draining", "cordoned"),
        (node("a", status={"conditions": [{"type": "Ready", "status": "Unknown"}]}), "unhealthy", "unreachable"),
        (
            node("a", spec={"taints": [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]}),
            "unhealthy",
            "disk pressure",
        ),
    ],
)
def test_cordons_and_ill_health_are_states_rather_than_taints(ailing, state, note):
    entry = verdict(ailing, pod("p", cpu=1))
    assert entry.reason == "unhealthy"
    assert f"a ({state}: {note})" in entry.message


def test_pods_that_tolerate_a_cordon_may_use_the_node():
    tolerant = replicas(3, {"tolerations": [{"operator": "Exists"}]}, cpu=2)
    assert reasons(read(CORDONED, *tolerant)) == [("fits", 2), ("full", 1)]


def test_the_free_place_goes_to_the_higher_priority():
    snapshot = read(node("a"), pod("low", cpu=3), pod("high", cpu=3, spec={"priority": 9}))
    assert (reasons(snapshot, "high"), reasons(snapshot, "low")) == ([("fits", 1)], [("full", 1)])


def test_a_gate_is_named():
    entry = verdict(node("a"), pod("p", spec={"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}))
    assert entry.reason == "held"
    assert "kueue.x-k8s.io/admission" in entry.message


def test_what_is_not_modelled_is_named_and_the_scheduler_quoted():
    spec = {
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "resourceClaims": [{"name": "tpu"}],
    }
    said = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "unbound claims"}
    entry = verdict(node("a"), pod("p", spec=spec, status={"conditions": [said]}))
    assert entry.reason == "unknown"
    assert all(part in entry.message for part in ("volume claim data", "device claim tpu", '"unbound claims"'))


def test_a_host_port_admits_one_pod_to_a_node_and_names_its_user():
    spec = {"containers": [container(ports=[{"hostPort": 80}])]}
    fitting, left = waiting(read(*ZONES, pod("nginx", on="a1", spec=spec), *replicas(3, spec)))
    assert (fitting.count, left.reason) == (2, "full")
    assert "host port 80 (pod default/nginx)" in left.message


@pytest.mark.parametrize(("key", "fitting"), [(HOST, 3), (ZONE, 2)])
def test_replicas_that_repel_each_other_take_one_domain_each(key, fitting):
    spec = affinity("podAntiAffinity", near(key, **WEB))
    assert reasons(read(*ZONES, *replicas(5, spec))) == [("fits", fitting), ("full", 5 - fitting)]


def test_a_running_pods_anti_affinity_keeps_others_out():
    loner = pod("loner", on="a", spec=affinity("podAntiAffinity", near(HOST, **WEB)))
    assert "default/loner" in verdict(node("a"), loner, pod("p", labels=WEB)).message
    assert verdict(node("a"), loner, pod("elsewhere/p", labels=WEB)).reason == "fits"


def test_affinity_to_an_absent_pod_matches_no_node():
    entry = verdict(*ZONES, pod("p", spec=affinity("podAffinity", near(ZONE, app="db"))))
    assert entry.reason == "no_matching_node"
    assert "app=db" in entry.message


def test_replicas_that_attract_each_other_follow_the_first():
    spec = affinity("podAffinity", near(ZONE, **WEB))
    assert reasons(read(*ZONES, *replicas(3, spec, cpu=4))) == [("fits", 2), ("full", 1)]


def test_a_spread_stops_one_past_the_zone_that_is_full():
    spec = {"topologySpreadConstraints": [spread(ZONE, **WEB)]}
    assert reasons(read(*ZONES, *replicas(6, spec, cpu=2))) == [("fits", 5), ("full", 1)]


def test_a_saved_snapshot_keeps_every_rule():
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["a1"]}]}
    spec = affinity("nodeAffinity", by_name, {}) | {"topologySpreadConstraints": [spread(ZONE, **WEB)]}
    snapshot = read(*ZONES, CORDONED, pod("resident", on="b1", cpu=1), *replicas(6, spec, cpu=2))
    written = json.dumps(snapshot_file.to_plain(snapshot)).encode()
    assert snapshot_file.read(Document("saved", written)) == snapshot
