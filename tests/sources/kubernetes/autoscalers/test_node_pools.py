"""The cases in cases/elastic that name Karpenter are dumps of the real one. The rest were written from the source."""

import copy
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from roomfor.core.decide import decide
from roomfor.core.schedulers.kubernetes.node_pools.requirements import conflicts
from roomfor.documents import Document
from roomfor.model.constraints import Selector, Term
from roomfor.model.masked import masked
from roomfor.model.node_pools import NodePool
from roomfor.runtime.ray_on_kubernetes import _cause
from roomfor.sources import snapshot_file
from roomfor.views.fit import fit_headline
from roomfor.views.status.answer import status_answer
from tests.sources.kubernetes import manifests as m

CASES = Path(__file__).parents[1] / "cases/elastic"
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def case(name, without=()):
    items = yaml.load((CASES / f"{name}.yaml").read_text(), yaml.CSafeLoader)["items"]
    return [item for item in items if item["kind"] not in without]


def only(items, kind, name=None):
    return next(item for item in items if item["kind"] == kind and name in (None, item["metadata"]["name"]))


def event(kind, name, reason, message, component="karpenter", at="2026-03-02T09:31:00Z"):
    subject = {"involvedObject": {"kind": kind, "name": name.rpartition("/")[2]}, "source": {"component": component}}
    return m.resource("v1", "Event", f"{name}.{reason}", reason=reason, message=message, lastTimestamp=at, **subject)


@pytest.mark.parametrize(
    ("name", "reason", "told", "remedy"),
    [
        ("node-on-its-way", "launching", "a gpu-4 of pool gpu (NodeClaim gpu-ckmdr, asked for 13 s ago)", None),
        ("node-on-its-way", "launching", "That pool's other nodes took 9 s", None),
        ("pool-at-limit", "pool_limit", "8 of its limit of 8 GPU, on 1 node", "limit of pool gpu to 16 GPU"),
        ("limit-in-disguise", "pool_limit", "1 of its limit of 4 GPU", "limit of pool general to 5 GPU"),
        ("selector-no-pool-allows", "no_pool", "zone=zone-a or zone-b", "drop topology.kubernetes.io/zone=zone-c"),
        ("taint-not-tolerated", "no_pool", "Pool gpu has the taint dedicated=training", "tolerate dedicated=training"),
        ("larger-than-any-type", "no_pool", "0.5 CPU of its DaemonSets, and no limit is to blame. Ask for less", None),
        ("node-not-ready", "node_stuck", "asked for 17 min ago), which is not ready", "its kubelet"),
        ("no-gpu-registered", "node_stuck", "no other node is coming", "its device plug-in and driver"),
        ("ca-scale-up", "launching", "1 node of group gpu-asg", None),
        ("ca-at-maximum", "pool_limit", "gpu-asg is at its maximum of 2 nodes", "maximum of group gpu-asg to 3 nodes"),
    ],
)
def test_each_way_of_getting_no_node_is_told_apart(name, reason, told, remedy):
    snapshot = m.read(*case(name))
    (entry,) = m.waiting(snapshot)
    assert entry.reason == reason and told in entry.message and "never fit" not in entry.message
    assert any(remedy in offered for offered in entry.remedies) if remedy else not entry.remedies
    assert "add_nodes" not in [record.action for record in entry.remedy_records or ()]
    assert snapshot_file.read(Document("saved.json", snapshot_file.to_text(snapshot).encode())) == snapshot


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("node-on-its-way", "launching"),
        ("node-not-ready", "node_stuck"),
        ("no-gpu-registered", "node_stuck"),
        ("pool-at-limit", "pool_limit"),
        ("selector-no-pool-allows", "no_pool"),
        ("larger-than-any-type", "unknown"),
    ],
)
def test_the_objects_tell_once_the_events_have_expired(name, reason):
    assert m.verdict(*case(name, without=["Event"])).reason == reason


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("node-on-its-way", "launching"),
        ("pool-at-limit", "pool_limit"),
        ("limit-in-disguise", "unknown"),
        ("ca-scale-up", "launching"),
        ("ca-at-maximum", "pool_limit"),
    ],
)
def test_the_events_tell_where_the_objects_may_not_be_read(name, reason):
    entry = m.verdict(*case(name, without=["NodePool", "NodeClaim", "ConfigMap"]))
    assert entry.reason == reason and " says: " in entry.message


def test_fit_says_after_a_new_node_only_of_a_type_that_has_been_seen():
    snapshot = m.read(*case("node-on-its-way"))
    seen, unseen = m.fit(snapshot, "GPU=4"), m.fit(snapshot, "GPU=8")
    assert (seen.answer, seen.pools, bool(seen)) == ("after_new_node", ["gpu"], False)
    assert seen.waiting[0].reason == "needs_node"  # the node that is booting is for the pod that already waits
    assert (unseen.answer, fit_headline(unseen)) == ("unknown", "Not now, but pool gpu may add a node for 8 GPU.")
    assert m.fit(snapshot, "GPU=4", count=7).answer == "no"  # 5 and 28 are over the limit of 32
    assert m.fit(snapshot, "GPU=1", selectors=["team=a"]).answer == "no"


def test_fit_does_not_say_no_because_of_a_node_that_is_stuck_for_another_pod():
    fit = m.fit(m.read(*case("no-gpu-registered")), "GPU=1")
    assert (fit.answer, fit.pools) == ("unknown", ["gpu"])


def test_a_pod_that_karpenter_should_have_served_long_ago_is_in_doubt():
    items = case("pool-at-limit", without=["Event"])
    only(items, "NodePool")["spec"]["limits"] = {}
    only(items, "Pod", "train")["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    assert "Karpenter has made no NodeClaim for it" in m.verdict(*items).message


def test_daemons_count_on_a_new_node():
    items = case("pool-at-limit")
    only(items, "NodePool")["spec"]["limits"] = {}
    only(items, "NodePool")["spec"]["template"]["spec"]["requirements"] = [m.one_of(m.INSTANCE_TYPE, "gpu-8")]
    snapshot = m.read(*items)
    assert [m.fit(snapshot, f"CPU={cpu}").answer for cpu in (95.4, 95.5)] == ["after_new_node", "no"]
    assert "ask for 95 CPU, which a new gpu-8 of pool gpu would hold" in m.fit(snapshot, "CPU=96").waiting[0].remedies


def test_a_limit_is_raised_for_all_that_wait_at_it():
    items = case("pool-at-limit")
    other = m.pod("lab/other", status=UNSCHEDULABLE, gpu=8)
    (entry,) = m.waiting(m.read(*items, other), "train")
    assert entry.remedies[0] == "raise the limit of pool gpu to 24 GPU, with room for 1 other waiting pod"
    limits = json.dumps({"spec": {"limits": {m.NVIDIA: "24"}}})
    assert entry.remedy_records[0].command == f"kubectl patch nodepool/gpu --type=merge -p '{limits}'"


def test_a_cluster_at_zero_nodes_is_not_taken_for_one_that_was_not_read():
    snapshot = m.read(m.node_pool("gpu", taints=[{"key": "gpu", "effect": "NoSchedule"}]), m.pod("train", gpu=1))
    assert m.reasons(snapshot) == [("no_pool", 1)] and not snapshot.partial


@pytest.mark.parametrize(
    ("change", "told"),
    [({"spec": {"replicas": 2}}, "has a fixed number of nodes"), ({"status": {"conditions": []}}, None)],
)
def test_a_static_pool_never_grows(change, told):
    pool = m.node_pool("gpu")
    pool = {key: value | change[key] if key in change else value for key, value in pool.items()}
    entry = m.verdict(m.node("n"), pool, m.pod("train", gpu=1))
    assert (entry.reason == "no_pool" and told in entry.message) if told else entry.reason == "unknown"


def test_the_clouds_refusal_is_quoted_without_its_secrets():
    said = "creating instance, insufficient capacity, see https://ann:hunter2@cloud.example/ice"
    pod = m.pod("train", status=UNSCHEDULABLE, gpu=1)
    promise = event("Pod", "train", "Nominated", "Pod should schedule on: nodeclaim/gpu-abcde")
    refusal = event("NodeClaim", "gpu-abcde", "InsufficientCapacityError", said)
    (entry,) = m.waiting(masked(m.read(m.node("n"), m.node_pool("gpu"), pod, promise, refusal)))
    assert entry.reason == "cloud_refused" and "insufficient capacity" in entry.message
    assert "hunter2" not in str(entry)


def with_status(items, old, new):
    items = copy.deepcopy(items)
    data = only(items, "ConfigMap")["data"]
    head, found, tail = data["status"].rpartition(old)
    assert found
    data["status"] = head + new + tail
    return items


def test_a_promise_of_the_cluster_autoscaler_is_held_against_its_status():
    growing, backoff = "status: InProgress", "status: Backoff\n    backoffInfo: {errorMessage: no capacity in zone a}"
    refused = m.verdict(*with_status(case("ca-scale-up"), growing, backoff))
    assert refused.reason == "cloud_refused" and "no capacity in zone a" in refused.message
    assert m.verdict(*with_status(case("ca-scale-up"), growing, "status: NoActivity")).reason == "unknown"
    raised = m.verdict(*with_status(case("ca-at-maximum"), "maxSize=2", "maxSize=5"))
    assert (raised.reason, raised.blockers) == ("full", ["needs_node"])


def test_a_status_that_is_no_longer_written_is_not_believed():
    snapshot = m.read(*with_status(case("ca-scale-up"), "time: 2026-03-02 09:32", "time: 2026-03-02 08:32"))
    assert snapshot.warnings == ("Cluster Autoscaler last wrote its status 60 min ago. Is it down?",)
    assert not snapshot.kubernetes.autoscaling.pools


def test_a_damaged_status_is_named_and_the_rest_is_answered():
    snapshot = m.read(*with_status(case("ca-scale-up"), "nodeGroups:", "nodeGroups: ["))
    assert "cluster-autoscaler-status cannot be read" in snapshot.warnings[0]
    assert m.reasons(snapshot) == [("launching", 1)] and not snapshot.partial


@pytest.mark.parametrize(
    ("conditions", "reason"),
    [(["Accepted"], "launching"), (["Accepted", "Failed"], "cloud_refused"), (["BookingExpired"], "cloud_refused")],
)
def test_a_pod_that_consumes_a_provisioning_request_is_explained_by_it(conditions, reason):
    status = {"conditions": [{"type": name, "status": "True", "message": f"it is {name}"} for name in conditions]}
    request = m.resource("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "gang", status=status)
    pod = m.pod("train", gpu=8)
    pod["metadata"]["annotations"] = {"autoscaling.x-k8s.io/consume-provisioning-request": "gang"}
    entry = m.verdict(m.node("n"), request, pod)
    assert entry.reason == reason and "ProvisioningRequest default/gang" in entry.message


def test_status_shows_the_pools_and_a_booting_node_as_pending():
    status = status_answer(decide(m.read(*case("node-on-its-way")), "fast"))
    (pool,) = status.node_pools
    assert (pool.nodes, pool.coming, pool.stuck, pool.used, pool.limits) == (2, 1, 0, {"GPU": 5}, {"GPU": 32})
    assert [node.type for node in status.pending_nodes] == ["gpu-4"]
    assert status_answer(decide(m.read(*case("node-not-ready")), "fast")).node_pools[0].stuck == 1


def test_a_worker_pod_that_kueue_has_admitted_is_followed_down_to_its_node_claim():
    items = case("node-on-its-way")
    only(items, "Pod", "train")["metadata"]["annotations"] = {"kueue.x-k8s.io/workload": "job-train"}
    admitted = [{"type": name, "status": "True"} for name in ("QuotaReserved", "Admitted")]
    status = {"admission": {"clusterQueue": "research", "podSetAssignments": []}, "conditions": admitted}
    spec = {"queueName": "main", "podSets": []}
    workload = m.resource("kueue.x-k8s.io/v1beta2", "Workload", "lab/job-train", spec=spec, status=status)
    chain = _cause(m.verdict(*items, workload))
    assert chain.index("ClusterQueue research") < chain.index("NodeClaim gpu-ckmdr")


VALUES = ("1", "2", "3", "x")
terms = st.one_of(
    st.builds(
        Term, st.just(m.ZONE), st.just("in"), st.lists(st.sampled_from(VALUES), min_size=1).map(tuple), st.booleans()
    ),
    st.builds(Term, st.just(m.ZONE), st.just("exists"), st.just(()), st.booleans()),
    st.builds(Term, st.just(m.ZONE), st.sampled_from(["gt", "lt"]), st.sampled_from([("1",), ("3",)])),
)


@given(st.lists(terms, max_size=3), st.lists(terms, min_size=1, max_size=3))
def test_a_selector_conflicts_with_a_pool_just_when_no_value_suits_both(required, asked):
    values = (None, "x", "y", *map(str, range(-9, 12)))
    some_value_suits = any(all(term.accepts(value) for term in (*required, *asked)) for value in values)
    assert some_value_suits == (not conflicts(NodePool("p", requirements=tuple(required)), Selector(asked)))
