"""Deadlocks among trials and pools, and the way out of them."""

import pytest

from tests.core.explain.test_reasons import why


def sweep(trials=3, waiting=0, needs=1, cpus=6, more=""):
    """Each trial holds 2 CPU through its placement group, and waits for a task."""
    owner = f"{{kind: experiment, name: fit, setting: max_concurrent_trials, wanted: {trials + waiting}, running: {trials}}}"
    slots = "[{node: w, resources: {CPU: 2}, unused: {}}]"
    groups = (
        f"{{id: g{n}, kind: trial, name: fit, slots: {slots}, owner: {owner}, stop_cost: it fails}}"
        for n in range(trials)
    )
    members = (
        f"{{name: fit, id: t{n}, kind: trial, node: w, group: g{n}, resources: {{CPU: 2}}, owner: {owner}}}"
        for n in range(trials)
    )
    gangs = f"{{name: fit, kind: trial, bundles: [{{CPU: 2}}], count: {waiting}, owner: {owner}}}" if waiting else ""
    return why(f"""
nodes: [{{name: w, resources: {{CPU: {cpus}}}, available: {{}}}}]
reservations: [{", ".join(groups)}]
holders: [{", ".join(members)}{more}]
gangs: [{gangs}]
demands: [{{name: read, resources: {{CPU: {needs}}}, parents: [{", ".join(f"t{n}" for n in range(trials))}]}}]""").waiting


@pytest.mark.parametrize(("needs", "trials"), [(1, 2), (3, 1)])
def test_as_many_trials_are_kept_as_leave_room_for_their_tasks(needs, trials):
    (read,) = sweep(needs=needs)
    assert read.reason == "deadlock" and "3 trials of fit" in read.message
    assert read.remedies[0] == f"set max_concurrent_trials of fit to {trials}"
    assert "it fails" in read.remedies[1]


def test_room_that_a_waiting_trial_would_take_is_no_remedy():
    assert [each.remedies for each in sweep(waiting=2)] == [["set max_concurrent_trials of fit to 2"]] * 2


def test_a_lone_trial_is_not_told_to_run_fewer():
    (read,) = sweep(trials=1, cpus=2)
    assert read.reason == "deadlock" and not any("max_concurrent_trials" in remedy for remedy in read.remedies)


@pytest.mark.parametrize(("ends", "reason"), [("true", "full"), ("false", "deadlock")])
def test_other_work_beside_the_trials_helps_only_if_it_ends(ends, reason):
    (read,) = sweep(cpus=7, more=f", {{name: other, kind: actor, node: w, resources: {{CPU: 1}}, ends: {ends}}}")
    assert read.reason == reason


def test_a_parent_is_not_blamed_for_room_that_a_replica_holds():
    (child,) = why("""
nodes: [{name: w, resources: {CPU: 1, GPU: 1}, available: {}}]
holders:
  - {name: parent, id: p, kind: actor, node: w, resources: {CPU: 1}}
  - {name: LLM, kind: replica, node: w, resources: {GPU: 1}, ends: false}
demands: [{resources: {GPU: 1}, parents: [p]}]""").waiting
    assert child.reason == "full"
