"""Work that something else owns, awaits or has got stuck on, and remedies under caps."""

import pytest

from roomfor.errors import InputError
from tests.core.explain.test_reasons import why

LLM = "{kind: deployment, name: chat/LLM, setting: num_replicas, wanted: 3, running: 2}"
GPU_TYPE = "node_types: [{name: gpu1, resources: {GPU: 1}, price: 0.9, max_workers: 2}]"


def test_a_replica_is_not_told_to_stop_its_sibling_or_to_add_a_node_that_a_cap_forbids():
    (entry,) = why(f"""
{GPU_TYPE}
nodes: [{{name: a, type: gpu1, available: {{}}}}, {{name: b, type: gpu1, available: {{}}}}]
holders:
  - {{name: LLM, node: a, resources: {{GPU: 1}}, ends: false, owner: {LLM}}}
  - {{name: LLM, node: b, resources: {{GPU: 1}}, ends: false, owner: {LLM}}}
demands: [{{name: LLM, kind: replica, resources: {{GPU: 1}}, owner: {LLM}}}]""").waiting
    assert entry.message.startswith("chat/LLM: 2 of 3 replicas.") and "does not end by itself" in entry.message
    assert entry.remedies == [
        "raise max_workers to 3 for gpu1, which allows 1 gpu1 node ($0.90/h)",
        "set num_replicas of chat/LLM to 2",
    ]


@pytest.mark.parametrize("state", ["ready", "starting"])
def test_a_gang_s_remedy_counts_the_nodes_that_are_there(state):
    (entry,) = why(f"""
{GPU_TYPE}
nodes: [{{type: gpu1, count: 2, state: {state}}}]
gangs: [{{bundles: [{{GPU: 1}}, {{GPU: 1}}, {{GPU: 1}}], owner: {{kind: run, name: ft, setting: num_workers, wanted: 3}}}}]""").waiting
    assert entry.remedies == [
        "raise max_workers to 3 for gpu1, which allows 1 gpu1 node ($0.90/h)",
        "set num_workers of ft to 2",
    ]


def test_a_type_that_the_caps_allow_is_preferred_to_a_cheaper_one():
    types = (
        "[{name: cheap, resources: {GPU: 1}, price: 1, max_workers: 0}, {name: dear, resources: {GPU: 1}, price: 2}]"
    )
    (entry,) = why(f"node_types: {types}\ndemands: [{{resources: {{GPU: 1}}}}]").waiting
    assert entry.remedies == ["add 1 dear node ($2.00/h)"]


def test_an_argument_is_followed_to_the_far_end_of_its_chain():
    answer = why(
        """
nodes: [{resources: {GPU: 1}}]
demands:
  - {name: last, resources: {}, state: held, waits_for: [middle]}
  - {name: middle, resources: {}, state: held, waits_for: [p1, last]}
  - {name: producer, ids: [p1], resources: {GPU: 8}}""",
        "last",
    )
    assert "The reason of producer is too_large." in answer.waiting[0].message
    assert ("producer", "too_large") in [(entry.name, entry.reason) for entry in answer.waiting]


def test_trouble_on_a_node_is_its_own_reason():
    trouble = "{reason: crashing, detail: it was killed for memory, node: a, attempts: 4, calls_waiting: 2}"
    (entry,) = why(f"demands: [{{resources: {{CPU: 1}}, state: starting, trouble: {trouble}}}]").waiting
    assert entry.reason == "crashing"
    assert entry.message == "On a, it was killed for memory. It has failed 4 times. 2 calls wait for it."


def test_an_unknown_name_lists_what_waits():
    with pytest.raises(InputError, match="What waits is called objective"):
        why("demands: [{name: objective, resources: {CPU: 1}}]", "lr-sweep")


def test_a_floor_that_repeats_a_gang_which_cannot_start_buys_nothing_but_a_floor_alone_does():
    floor = f"{GPU_TYPE}\nfloor: [{{resources: {{GPU: 1}}, count: 3}}]\n"
    assert "No node is bought for 1 of 3 requests: blocked by max_workers of gpu1" in why(floor).floor[0].message
    mirrored = why(floor + "gangs: [{bundles: [{GPU: 1}, {GPU: 1}, {GPU: 1}]}]")
    assert "repeats a placement group that cannot start" in mirrored.floor[0].message
