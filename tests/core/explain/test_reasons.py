import pytest

from roomfor.core.decide import decide
from roomfor.errors import InputError
from roomfor.views.why.answer import why_answer
from tests.support import snapshot

TWO = """
nodes:
  - {name: w1, resources: {CPU: 8, GPU: 4}, available: {CPU: 8, GPU: 3}, labels: {zone: a}}
  - {name: w2, resources: {CPU: 8, GPU: 4}, available: {CPU: 2, GPU: 2}, labels: {zone: b}}
"""


def why(text, who=None):
    return why_answer(decide(snapshot(text), "fast"), who)


def reasons(text):
    return [(entry.reason, entry.count) for entry in why(text).waiting]


@pytest.mark.parametrize(
    ("work", "reason", "said"),
    [
        ("demands: [{resources: {GPU: 1}, state: starting, note: pulling}]", "starting", "pulling"),
        ("demands: [{resources: {GPU: 9}, state: held, note: gate x}]", "held", "gate x"),
        ("demands: [{resources: {gpu: 1}}]", "unknown_resource", "Did you mean 'GPU'?"),
        ("demands: [{resources: {GUP: 1}}]", "unknown_resource", "Did you mean 'GPU'?"),
        ("demands: [{resources: {CPU: 1}, selector: {zone: c}}]", "no_matching_node", "zone=a or b"),
        ("demands: [{resources: {CPU: 1}, selector: {zonee: a}}]", "no_matching_node", "Did you mean 'zone'?"),
        ("demands: [{resources: {GPU: 8}}]", "too_large", "largest node has 4 GPU"),
        ("gangs: [{strategy: STRICT_SPREAD, bundles: [{GPU: 1}, {GPU: 1}, {GPU: 1}]}]", "too_few_nodes", "only 2"),
        ("gangs: [{strategy: STRICT_PACK, bundles: [{GPU: 3}, {GPU: 3}]}]", "too_few_nodes", "6 GPU on one node"),
        ("gangs: [{bundles: [{GPU: 1}, {GPU: 5}]}]", "too_large", "Needs 5 GPU"),
        ("demands: [{resources: {GPU: 3}}]", "fits", "w1"),
        ("demands: [{resources: {GPU: 2}, selector: {zone: c}, fallbacks: [{zone: b}]}]", "fits", "w2"),
        ("demands: [{resources: {GPU: 4}}]", "fragmented", "5 are free, but at most 3 on any node"),
        ("demands: [{resources: {GPU: 3}, selector: {zone: b}}]", "full", "2 of 4 GPU"),
        ("gangs: [{bundles: [{GPU: 3}, {GPU: 3}]}]", "full", "5 of 8 GPU"),
        ("node_types: [{name: big, resources: {GPU: 8}}]\ndemands: [{resources: {GPU: 8}}]", "needs_node", "big could"),
    ],
)
def test_each_reason_comes_with_its_numbers(work, reason, said):
    (entry,) = why(TWO + work).waiting
    assert entry.reason == reason
    assert said in entry.message


def test_another_accelerator_is_not_taken_for_a_misspelling():
    assert "Did you mean" not in why(TWO + "demands: [{resources: {TPU: 1}}]").waiting[0].message


def test_each_free_place_is_given_out_once_and_to_the_oldest():
    text = """
nodes: [{resources: {CPU: 4}}, {resources: {CPU: 4}, state: starting}]
demands:
  - {name: young, resources: {CPU: 2}, count: 3, waiting_seconds: 1}
  - {name: old, resources: {CPU: 2}, count: 3, waiting_seconds: 9}
"""
    assert [(entry.name, entry.reason, entry.count) for entry in why(text).waiting] == [
        ("old", "fits", 2),
        ("old", "launching", 1),
        ("young", "launching", 1),
        ("young", "full", 2),
    ]


def test_a_billion_requests_are_split_without_being_listed():
    text = "nodes: [{resources: {CPU: 10}, count: 1000}]\ndemands: [{resources: {CPU: 1}, count: 1000000000}]"
    assert reasons(text) == [("fits", 10_000), ("full", 999_990_000)]


def test_two_half_free_gpus_cannot_take_most_of_one():
    node = "nodes: [{resources: {GPU: 2}, available: {GPU: 1}, %s}]\ndemands: [{resources: {GPU: 0.8}}]"
    (known,) = why(node % "gpu_free: [0.5, 0.5]").waiting
    assert known.reason == "fragmented" and "at most 0.5 on any device" in known.message
    (unknown,) = why(node % "gpus_shared: true").waiting
    assert (unknown.reason, unknown.uncertain) == ("fits", True)


def test_only_an_ailing_node_could_hold_it():
    text = """
nodes: [{resources: {CPU: 4}}, {name: sick, resources: {GPU: 1}, state: unhealthy, note: disk full}]
demands: [{resources: {GPU: 1}}]
"""
    (entry,) = why(text).waiting
    assert entry.reason == "unhealthy" and "sick (unhealthy: disk full)" in entry.message
    assert entry.remedies[0] == "bring sick back into service"


def test_later_reasons_are_listed_as_blockers():
    (entry,) = why(TWO + "demands: [{resources: {disk: 1, GPU: 8}}]").waiting
    assert (entry.reason, entry.blockers) == ("unknown_resource", ["too_large"])


def test_a_quota_admits_some_and_names_its_shortfall():
    text = "quotas: [{name: team, limit: {GPU: 3}, used: {GPU: 1}}]\ndemands: [{resources: {GPU: 1}, count: 4, quotas: [team]}]"
    fits, over = why(TWO + text).waiting
    assert (fits.count, over.reason, over.count) == (2, "quota", 2)
    assert over.remedies == ["raise team by 1 GPU (starts 1 of 2)"]


def test_scaling_is_absent_without_types_and_names_the_cap_that_blocks_it():
    assert why(TWO + "demands: [{resources: {GPU: 4}}]").waiting[0].scaling is None
    text = "node_types: [{name: g, resources: {GPU: 1}, price: 2, max_workers: 3}]\ndemands: [{resources: {GPU: 1}, count: 5}]"
    scaling = why(text).waiting[0].scaling
    assert (scaling.launch, scaling.usd_per_hour, scaling.blocked_by) == ({"g": 3}, 6, "type_max_workers")
    assert "Blocked for 2 of 5 by max_workers of g (3)" in scaling.message


def test_under_another_autoscaler_nothing_is_called_impossible():
    message = why(TWO + "hidden_types: true\ndemands: [{resources: {GPU: 8}}]").waiting[0].message
    assert "current node" in message and "never" not in message


def test_the_smallest_set_of_holders_is_found_where_greed_would_take_three():
    text = """
nodes: [{name: w, resources: {CPU: 18, GPU: 18}, available: {}}]
holders:
  - {name: even, node: w, resources: {CPU: 6, GPU: 6}}
  - {name: cpus, node: w, resources: {CPU: 10, GPU: 1}}
  - {name: gpus, node: w, resources: {CPU: 1, GPU: 10}}
demands: [{resources: {CPU: 11, GPU: 11}}]
"""
    assert why(text).waiting[0].remedies[0] == "stop task cpus and task gpus on w"


PARENTS = """
nodes: [{name: w, resources: {GPU: 2}, available: {}}]
holders:
  - {name: first, id: p1, node: w, resources: {GPU: 1}}
  - {name: second, id: p2, node: w, resources: {GPU: 1}}
"""


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("demands: [{resources: {GPU: 1}, count: 2, parents: [p1, p2]}]", "deadlock"),
        ("demands: [{resources: {GPU: 1}, count: 9, parents: [p1]}]", "full"),
        ("demands: [{resources: {GPU: 2}, parents: [p1]}]", "deadlock"),
        (
            "  - {name: busy, id: c, parent: p2, node: w, resources: {}}\ndemands: [{resources: {GPU: 1}, parents: [p1, p2]}]",
            "full",
        ),
        (
            "  - {name: middle, id: c, parent: p2, node: w, resources: {}}\ndemands: [{resources: {GPU: 1}, parents: [p1, c]}]",
            "deadlock",
        ),
    ],
)
def test_a_deadlock_needs_every_holder_to_be_stuck(rest, reason):
    assert why(PARENTS + rest).waiting[0].reason == reason


NAMED = """
jobs: [{id: "02000000", ids: [raysubmit_abc], running: 0}, {id: "03000000", running: 2}]
demands: [{name: train, resources: {GPU: 8}, job: "02000000", ids: [c8ef45cc]}, {name: trainer, resources: {GPU: 9}}]
"""


@pytest.mark.parametrize("who", ["train", "TRAIN", "c8ef", "02000000", "0200", "raysubmit_abc", "submit_a"])
def test_work_is_found_by_name_id_prefix_or_submission(who):
    answer = why(TWO + NAMED, who)
    assert [entry.name for entry in answer.waiting] == ["train"]
    assert [job.state for job in answer.jobs] == ["waiting"]


def test_a_job_that_only_runs_says_so_and_an_unknown_name_gets_a_suggestion():
    assert [job.state for job in why(TWO + NAMED, "03000000").jobs] == ["running"]
    with pytest.raises(InputError, match="Did you mean 'train'"):
        why(TWO + NAMED, "trian")


def test_a_start_is_estimated_only_from_what_was_observed():
    text = "nodes: [{resources: {CPU: 1}, available: {}}]\ndemands: [{resources: {CPU: 1}, count: 10%s}]"
    assert why(text % "").waiting[0].starts_in_seconds is None
    assert why(text % ", starts_per_second: [0.1, 0.5]").waiting[0].starts_in_seconds == (2, 100)


@pytest.mark.parametrize(
    ("bundles", "remedy"),
    [(4, "stop actor a on w1"), (7, "stop actor a on w1 and actor b on w2")],
)
def test_a_gang_whose_bundles_each_have_room_names_who_holds_the_rest(bundles, remedy):
    (entry,) = why(f"""
nodes: [{{name: w1, resources: {{GPU: 4}}, available: {{GPU: 1}}}}, {{name: w2, resources: {{GPU: 4}}, available: {{GPU: 1}}}}]
holders: [{{name: a, kind: actor, node: w1, resources: {{GPU: 3}}}}, {{name: b, kind: actor, node: w2, resources: {{GPU: 3}}}}]
gangs: [{{bundles: {[{"GPU": 1}] * bundles}}}]
""").waiting
    assert (entry.reason, [each.name for each in entry.holders], entry.remedies[0]) == ("full", ["a", "b"], remedy)


def test_jobs_that_run_the_same_script_are_told_apart_by_id():
    answer = why("jobs: [{id: '01', name: train.py}, {id: '02', name: train.py}]", "train.py")
    assert [job.message.partition(" has")[0] for job in answer.jobs] == ["job train.py 01", "job train.py 02"]


def test_new_nodes_for_a_gang_count_room_for_its_large_bundle_that_is_listed_after_much_small_room():
    (entry,) = why("""
        node_types: [{name: gpu, resources: {CPU: 4, GPU: 1}, price: 1}]
        nodes:
          - {resources: {CPU: 1}}
          - {resources: {CPU: 1}}
          - {resources: {CPU: 1}}
          - {resources: {CPU: 4, GPU: 1}}
        gangs: [{bundles: [{CPU: 1}, {CPU: 4, GPU: 1}, {CPU: 4, GPU: 1}]}]""").waiting
    assert entry.remedies == ["add 1 gpu node ($1.00/h)"]
