import json

import pytest

from roomfor.core.disruption.retention import review_nodes
from roomfor.core.plan import plan_capacity
from tests.support import snapshot

TYPE = "node_types: [{name: a, resources: {CPU: 10, object_store_memory: 1Gi}, price: 2%s}]\n"


def review(text, settings=""):
    cluster = snapshot(TYPE % settings + text)
    return review_nodes(cluster, plan_capacity(cluster))


def fates(text, settings=""):
    retention = review(text, settings)
    removed = {(each.node.name, "remove"): each.count for each in retention.remove}
    return removed | {(each.node.name, each.reason): each.count for each in retention.kept}


@pytest.mark.parametrize(
    ("node", "fate"),
    [
        ("type: a, idle_seconds: 300", "remove"),
        ("type: a, idle_seconds: 600, available: {CPU: 10, object_store_memory: 0.87Gi}", "remove"),
        ("type: a, idle_seconds: 299", "not_idle_long_enough"),
        ("type: a", "busy"),
        ("type: a, idle_seconds: 600, available: {CPU: 9}", "busy"),
        ("type: a, idle_seconds: 600, head: true", "head"),
        ("resources: {CPU: 1}, idle_seconds: 600", "not_ours"),
        ("type: a, state: starting", "starting"),
    ],
)
def test_each_node_has_a_fate(node, fate):
    assert fates(f"nodes: [{{name: w, {node}}}]") == {("w", fate): 1}


def test_a_types_own_time_out_wins():
    [kept] = review("nodes: [{type: a, idle_seconds: 500}]", ", idle_timeout_minutes: 10").kept
    assert kept.seconds_left == 100


def test_an_actor_that_reserves_nothing_keeps_its_node():
    text = "nodes: [{name: w, type: a, idle_seconds: 900}]\nholders: [{name: Actor, node: w, resources: {}}]"
    assert fates(text) == {("w", "busy"): 1}


def test_the_early_nodes_of_a_gang_wait_for_the_late_ones():
    assert fates(
        "nodes: [{name: early, type: a, count: 3, idle_seconds: 900}, {name: late, type: a, count: 1, state: starting}]\n"
        "gangs: [{bundles: [&b {CPU: 10}, *b, *b, *b]}]"
    ) == {("early", "needed"): 3, ("late", "starting"): 1}


def test_waiting_work_goes_to_busy_nodes_and_lets_idle_ones_go():
    assert fates(
        "nodes: [{name: idle, type: a, count: 3, idle_seconds: 900}, {name: w, type: a, available: {CPU: 5}}]\n"
        "demands: [{resources: {CPU: 5}, count: 2}]"
    ) == {("idle", "remove"): 2, ("idle", "needed"): 1, ("w", "busy"): 1}


def test_the_minimum_keeps_the_nodes_that_idled_least():
    text = (
        "nodes: [{name: new, type: a, idle_seconds: 400}, {name: old, type: a, idle_seconds: 900}, {name: w, type: a}]"
    )
    assert fates(text, ", min_workers: 2") == {("old", "remove"): 1, ("new", "minimum"): 1, ("w", "busy"): 1}


def test_the_floor_is_held_by_busy_nodes_first():
    assert fates(
        "nodes: [{name: idle, type: a, count: 3, idle_seconds: 900}, {name: w, type: a, available: {}}]\n"
        "floor: [{resources: {CPU: 1}, count: 15}]"
    ) == {("idle", "remove"): 2, ("idle", "floor"): 1, ("w", "busy"): 1}


def test_a_floor_that_cannot_be_met_says_what_its_idle_nodes_cost():
    text = "nodes: [{name: w, type: a, count: 5, idle_seconds: 900}]\nfloor: [{resources: {CPU: 1}, count: 100}]"
    assert fates(text, ", unavailable: no capacity") == {("w", "unmet_floor"): 5}
    assert review(text, ", max_workers: 5").unmet_floor_usd_per_hour == 10


def test_nodes_that_come_in_steps_go_in_steps():
    text = "nodes: [{name: idle, type: a, count: 7, idle_seconds: 900}, {name: w, type: a}]"
    assert fates(text, ", step: 4") == {("idle", "remove"): 4, ("idle", "step"): 3, ("w", "busy"): 1}


def test_nothing_is_removed_on_a_partial_read():
    assert fates("partial: true\nnodes: [{name: w, type: a, idle_seconds: 900}]") == {("w", "partial_read"): 1}


def test_a_node_on_which_an_actor_without_resources_may_be_starting_is_kept():
    text = """
nodes: [{name: x, type: a, idle_seconds: 600, labels: {zone: x}}, {name: y, type: a, idle_seconds: 600}]
demands: [{resources: {}, state: starting, selector: {zone: x}}]
"""
    assert fates(text) == {("x", "busy"): 1, ("y", "remove"): 1}


def test_a_slice_goes_only_when_all_its_hosts_are_idle():
    hosts = [
        ("a0", "a", None),
        ("a1", "a", 900),
        ("b0", "b", None),
        ("b1", "b", 900),
        ("c0", "c", 800),
        ("c1", "c", 700),
    ]
    nodes = [
        {"name": name, "type": "v4", "labels": {"ray.io/tpu-slice-name": group}, "idle_seconds": idle}
        for name, group, idle in hosts
    ]
    cluster = snapshot(json.dumps({"node_types": [{"name": "v4", "resources": {"TPU": 4}, "step": 2}], "nodes": nodes}))
    assert [each.node.name for each in review_nodes(cluster, plan_capacity(cluster)).remove] == ["c0", "c1"]
