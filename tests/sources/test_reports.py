"""Situations that users of Ray and YARN have reported, and typed queues."""

from pathlib import Path

from roomfor.core.decide import decide
from roomfor.sources.files import FileSource
from roomfor.views.queues.answer import queues_answer
from roomfor.views.why.answer import why_answer
from tests.support import snapshot

CASES = Path(__file__).parent / "cases"


def report_of(pattern):
    return decide(FileSource(sorted(map(str, CASES.glob(pattern)))).observe())


def entry_of(pattern):
    (entry,) = why_answer(report_of(pattern)).waiting
    return entry


def test_a_runner_is_not_stopped_for_its_own_placement_group():
    entry = entry_of("ray-runner.yaml")
    assert (entry.reason, [record.action for record in entry.remedy_records]) == ("deadlock", ["add_nodes"])


def test_a_group_that_an_autoscaler_can_buy_a_node_for_is_in_no_deadlock():
    scaled = "autoscaler: roomfor\nnode_types: [{name: big, resources: {CPU: 16, GPU: 4}}]\n"
    (entry,) = why_answer(decide(snapshot(scaled + (CASES / "ray-runner.yaml").read_text()))).waiting
    assert (entry.reason, entry.scaling.launch) == ("full", {"big": 1})


def test_another_jobs_actor_is_stopped_instead_of_the_runner():
    cluster = snapshot("""
nodes: [{name: a, resources: {CPU: 8}, available: {CPU: 4}}]
holders:
- {name: Runner, kind: actor, node: a, job: mine, resources: {CPU: 2}, ends: false}
- {name: Cache, kind: actor, node: a, job: theirs, resources: {CPU: 2}, ends: false}
gangs: [{name: pool, job: mine, bundles: [{CPU: 6}]}]""")
    assert why_answer(decide(cluster)).waiting[0].remedies[0].startswith("stop actor Cache")


def test_a_guess_at_who_waits_for_a_group_puts_no_other_work_in_a_deadlock():
    cluster = snapshot("""
nodes: [{name: a, resources: {CPU: 4}, available: {CPU: 3}}]
holders: [{name: Cache, kind: actor, node: a, job: mine, resources: {CPU: 1}, ends: false}]
demands: [{name: task, job: mine, resources: {CPU: 4}}]
gangs: [{name: pool, job: mine, bundles: [{CPU: 9}]}]""")
    assert [entry.reason for entry in why_answer(decide(cluster)).waiting] == ["full", "too_large"]


def test_a_near_address_is_no_near_spelling():
    entry = entry_of("node-resource-gone.yaml")
    assert ("pinned to the node 10.0.3.27" in entry.message, entry.remedies) == (True, [])


def test_an_application_is_named_as_holder_without_its_containers():
    assert (
        "idle-shell (application_1770000000000_0007, user analytics, 2 d old)"
        in entry_of("yarn-holder-*").holders[0].message
    )


def test_a_master_that_has_not_registered_is_shown():
    entry = entry_of("yarn-unregistered-*")
    assert (entry.reason, "room is not the cause" in entry.message) == ("initializing", True)


def test_a_parent_counts_its_childrens_use():
    queues = {queue.name: queue for queue in queues_answer(report_of("parent-queues.yaml")).queues}
    assert (queues["org"].used, queues["org"].free, queues["org.research"].starved_of) == (
        {"GPU": 8},
        {"GPU": 0},
        {"GPU": 4},
    )


def test_no_borrower_vanishes():
    (starvation,) = filter(None, (queue.starvation for queue in queues_answer(report_of("five-borrowers.yaml")).queues))
    assert starvation.count("by 2 GPU") == 5
