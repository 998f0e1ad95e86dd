import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roomfor.core.decide import decide
from roomfor.core.reporting.room_for import in_queue, room_for
from roomfor.errors import InputError
from roomfor.model.resources import Resources
from roomfor.model.work import Demand
from roomfor.parsing.requests import parse_request
from roomfor.views.queues.answer import queues_answer
from tests.support import roomfor, roomfor_json, snapshot

SHARED = """
nodes:
  - {name: a, count: 2, resources: {CPU: 8, GPU: 4}, available: {CPU: 2, GPU: 3}, labels: {pool: a}}
  - {name: b, resources: {CPU: 8, GPU: 4}, available: {CPU: 8, GPU: 1}, labels: {pool: b}}
  - {name: sick, resources: {CPU: 8, GPU: 4}, state: draining}
queues:
  - {name: root}
  - {name: root.ml, parent: root, maximum: {GPU: 6}, used: {GPU: 4}}
  - {name: root.ml.train, parent: root.ml, guarantee: {GPU: 4}, maximum: {GPU: 8}, used: {GPU: 3},
     users: [{name: bob, used: {GPU: 1}}, {name: ann, used: {GPU: 2}}]}
  - {name: root.web, parent: root, selectors: [{pool: b}]}
jobs:
  - {id: new, queue: root.ml.train, age_seconds: 5}
  - {id: master, queue: root.ml.train, master_only: true, age_seconds: 9}
  - {id: busy, queue: root.ml.train, running: 3}
demands:
  - {name: new, job: new, queue: root.ml.train, resources: {CPU: 1}}
  - {name: master, job: master, queue: root.ml.train, resources: {GPU: 4}, count: 2}
  - {name: busy, job: busy, queue: root.ml.train, resources: {GPU: 4}, count: 4}
"""


def queues(text, name=None):
    return {queue.name: queue for queue in queues_answer(decide(snapshot(text), "fast"), name).queues}


def test_jobs_wait_until_a_task_runs_and_count_in_every_ancestor():
    found = queues(SHARED)
    assert list(found) == ["root.ml", "root.ml.train", "root.web"]
    counts = [(each.pending_jobs, each.master_only_jobs, each.pending_containers) for each in found.values()]
    assert counts == [(2, 1, 7), (2, 1, 7), (0, 0, 0)]


def test_free_stops_at_the_guarantee_the_parents_maximum_and_the_healthy_nodes():
    train = queues(SHARED)["root.ml.train"]
    assert (train.free_guaranteed["GPU"], train.free) == (1, {"CPU": 12, "GPU": 2})
    assert (train.largest_request, train.most_in_one_request) == ({"CPU": 2, "GPU": 2}, {"CPU": 8, "GPU": 2})


def test_histograms_cover_the_nodes_that_the_queue_may_use():
    found = queues(SHARED)
    assert found["root.ml"].histograms["GPU"] == {"1": 1, "3": 2}
    assert found["root.web"].histograms["GPU"] == {"1": 1}


def test_lost_gpus_come_out_of_every_guarantee():
    found = queues("""
        nodes: [{count: 50, resources: {GPU: 4}}, {count: 25, resources: {GPU: 4}, state: unhealthy}]
        queues: [{name: a, guarantee: {GPU: 150}}, {name: b, guarantee: {GPU: 150}}]
    """)
    assert [(queue.free, queue.sure_of) for queue in found.values()] == [({"GPU": 200}, {"GPU": 50})] * 2


def test_one_queue_in_depth_lists_the_oldest_job_and_the_biggest_user_first():
    (train,) = queues(SHARED, "train").values()
    assert [(job.id, job.reasons) for job in train.waiting_jobs] == [("master", ["quota"]), ("new", ["fits"])]
    assert [user.name for user in train.users] == ["ann", "bob"]


def test_an_unknown_or_ambiguous_name_says_what_to_write():
    with pytest.raises(InputError, match="Did you mean 'train'"):
        queues(SHARED, "trian")
    with pytest.raises(InputError, match=r"Write one of: a\.x, b\.x"):
        queues("queues: [{name: a.x}, {name: b.x}]", "x")


def test_a_source_without_queues_has_one():
    found = queues("""
        nodes: [{name: n, resources: {CPU: 4}, available: {CPU: 1}}]
        jobs: [{id: idle}, {id: stuck}, {id: busy, running: 1}]
        demands: [{resources: {CPU: 2}, job: stuck}, {resources: {CPU: 2}, job: busy}]
        gangs: [{bundles: [{CPU: 1}, {CPU: 1}], job: stuck}]
    """)
    assert [(q.name, q.pending_jobs, q.pending_containers, q.used) for q in found.values()] == [
        ("default", 1, 4, {"CPU": 3})
    ]


def test_queues_that_are_each_others_parent_do_not_hang():
    assert set(queues("queues: [{name: a, parent: b}, {name: b, parent: a}]")) == {"a", "b"}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 8)), min_size=1, max_size=4), st.integers(0, 5))
def test_the_largest_request_starts_and_one_more_gpu_does_not(free, most):
    nodes = [{"resources": {"GPU": 4, "CPU": 8}, "available": {"GPU": gpus, "CPU": cpus}} for gpus, cpus in free]
    text = f"nodes: {nodes}\nqueues: [{{name: q, quotas: [cap]}}]\nquotas: [{{name: cap, limit: {{GPU: {most}}}}}]"
    cluster, largest = snapshot(text), queues(text)["q"].largest_request

    def fits(numbers):
        return room_for(cluster, in_queue(Demand("x", Resources.parse(numbers)), "q", cluster)).capacity.fits_now

    assert fits(largest)
    assert not fits({"GPU": largest.get("GPU", 0) + 1})


def test_the_command_prints_text_and_json():
    assert roomfor_json("queues", "--file", "-", stdin=SHARED)["histograms"]["GPU"] == {"1": 1, "3": 2}
    assert "Nodes of root.web by free GPUs" in roomfor("queues", "--file", "-", stdin=SHARED).stdout
    assert "2 jobs waiting (1 with only" in roomfor("queues", "train", "--file", "-", stdin=SHARED).stdout


@pytest.mark.parametrize("listed", ["[]", "[{name: a}]"])
def test_work_with_a_blank_queue_is_in_the_default_one(listed):
    found = queues(f"queues: {listed}\ndemands: [{{resources: {{CPU: 1}}, queue: ''}}]")
    assert found["default"].pending_containers == 1


def test_a_pod_with_no_owner_is_a_waiting_job():
    found = queues("jobs: [{id: web, queue: a, running: 1}]\ndemands: [{resources: {CPU: 1}, queue: a, kind: pod}]")
    assert found["a"].pending_jobs == 1


STARVED = """
nodes: [{resources: {CPU: 16, GPU: 12}, available: {CPU: 8, GPU: %d}}]
queues:
  - {name: research, guarantee: {CPU: 8, GPU: 6}, used: {GPU: 1}}
  - {name: ads, guarantee: {CPU: 8, GPU: 6}, used: {CPU: 8, GPU: %d}}
jobs: [{id: clicks, queue: ads, running: 2}]
demands:
  - {queue: research, resources: {CPU: 1, GPU: 1}, count: 4}
  - {queue: ads, job: clicks, resources: {GPU: 8}}
"""


def test_a_queue_is_starved_of_what_it_asks_for_within_its_guarantee_and_cannot_get():
    found = queues(STARVED % (1, 10))
    assert (found["research"].starved_of, found["ads"].starved_of) == ({"GPU": 3}, None)
    assert found["ads"].over_guarantee == {"GPU": 4}
    text = roomfor("queues", "--file", "-", stdin=STARVED % (1, 10)).stdout
    assert "research is starved: it waits for 3 GPU" in text and "ads by 4 GPU" in text
    assert "No queue is starved" in roomfor("queues", "--file", "-", stdin=STARVED % (4, 7)).stdout


def test_a_job_that_runs_and_waits_is_listed_with_its_reason_but_not_counted_as_waiting():
    ads = queues(STARVED % (1, 10), "ads")["ads"]
    assert (ads.pending_jobs, ads.waiting_jobs) == (0, [])
    assert [(job.id, job.reasons) for job in ads.partly_waiting_jobs] == [("clicks", ["full"])]


def test_a_typed_maximum_binds_why_and_fit_alike():
    cluster = snapshot("""
nodes: [{name: a, resources: {GPU: 8}}]
queues: [{name: org, maximum: {GPU: 3}}, {name: org.ml, parent: org, used: {GPU: 2}}, {name: other}]
demands: [{name: train, queue: org.ml, resources: {GPU: 1}, count: 2}]""")
    assert [(each.reason, each.count) for each in decide(cluster).verdicts] == [("fits", 1), ("quota", 1)]
    room = room_for(cluster, in_queue(parse_request(["GPU=1"], 2), "ml", cluster))
    assert (room.capacity.fits_now, room.verdicts[-1].reason) == (0, "quota")  # train takes the last GPU
