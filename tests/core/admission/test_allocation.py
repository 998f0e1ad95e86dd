"""Who gets the free room, under a scheduler with no rules of its own."""

import pytest

from roomfor.core.admission.allocation import allocate
from tests.support import snapshot

NODE = "nodes: [{name: n, resources: {GPU: 4}}]\n"


def granted(text):
    cluster = snapshot(text)
    return {cluster.work[index].name: grant.copies for index, grant in allocate(cluster).on_ready.items()}


def test_room_goes_to_the_highest_priority_and_then_to_the_oldest():
    assert granted(f"""{NODE}demands:
- {{name: new, resources: {{GPU: 1}}, count: 4, waiting_seconds: 1}}
- {{name: old, resources: {{GPU: 1}}, count: 2, waiting_seconds: 9}}
- {{name: urgent, resources: {{GPU: 1}}, priority: 1}}""") == {"urgent": 1, "old": 2, "new": 1}


def test_work_that_does_not_fit_keeps_no_room_and_no_quota_from_the_work_behind_it():
    assert granted(f"""{NODE}quotas: [{{name: team, limit: {{GPU: 8}}}}]
demands:
- {{name: large, resources: {{GPU: 8}}, priority: 1, quotas: [team]}}
- {{name: small, resources: {{GPU: 4}}, quotas: [team]}}""") == {"small": 1}


@pytest.mark.parametrize("kind", ["", ", kind: partition", ", kind: namespace"])
def test_a_maximum_binds_whatever_its_queue_is_called(kind):
    queues = f"queues: [{{name: q, maximum: {{GPU: 4}}, used: {{GPU: 3}}{kind}}}]\n"
    assert granted(NODE + queues + "demands: [{name: a, queue: q, resources: {GPU: 1}, count: 2}]") == {"a": 1}


def test_siblings_share_the_maximum_of_their_parent():
    assert granted(f"""{NODE}queues: [{{name: org, maximum: {{GPU: 3}}}}, {{name: a, parent: org}}, {{name: b, parent: org}}]
demands: [{{name: a, queue: a, resources: {{GPU: 2}}}}, {{name: b, queue: b, resources: {{GPU: 1}}, count: 2}}]""") == {
        "a": 1,
        "b": 1,
    }
