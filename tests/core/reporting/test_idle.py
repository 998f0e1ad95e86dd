import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from roomfor.core.decide import decide
from roomfor.core.reporting.idle import holdings, with_idle_holders
from roomfor.core.reporting.selection import Selection
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.nodes import GpuActivity
from roomfor.sources import snapshot_file
from roomfor.views.jobs import jobs_answer, jobs_text
from tests.sources.kubernetes import manifests as m

HOUR = 3600


def node(name, idle, held, **fields):
    """`idle` has the seconds of each GPU, or None where an agent gives no reading."""
    gpus = [
        {"index": index, "idle_seconds": seconds or None, "utilization": None if seconds is None else int(not seconds)}
        for index, seconds in enumerate(idle)
    ]
    sizes = {"resources": {"GPU": len(idle)}, "available": {"GPU": len(idle) - held}}
    return {"name": name, "price": len(idle) * 2, "measured": {"gpus": gpus, **fields}} | sizes


def holder(job, on, gpus, **fields):
    return {"name": f"{job}-{on}", "job": job, "node": on, "resources": {"GPU": gpus}} | fields


def cluster(nodes, holders, demands=()):
    jobs = [{"id": job, "running": 1} for job in dict.fromkeys(one["job"] for one in holders)]
    written = {"nodes": nodes, "holders": holders, "jobs": jobs, "demands": demands}
    return with_idle_holders(snapshot_file.read(Document("typed.json", json.dumps(written).encode())))


def idle_for(span, snapshot):
    return jobs_answer(decide(snapshot, "fast"), Selection(snapshot), idle=span)


def test_an_idle_job_is_listed_with_what_it_has_cost_and_what_waits_for_it():
    nodes = [node("a", [3 * HOUR, 2 * HOUR], 2), node("b", [0, 0], 2)]
    waiting = [{"name": "train", "resources": {"GPU": 2}}]
    answer = idle_for("1h", cluster(nodes, [holder("notebook", "a", 2), holder("work", "b", 2)], waiting))
    (job,) = answer.jobs
    assert (job.id, job.idle_seconds, job.idle_gpu_hours, job.idle_usd) == ("notebook", 2 * HOUR, 4, 8)
    assert "Lost so far: 4 GPU hours and $8.00.\nIf they ended, this would start: train (1)." in repr(answer)


@pytest.mark.parametrize(
    ("nodes", "holders"),
    [
        ([node("a", [9 * HOUR, None], 2)], [holder("job", "a", 2)]),
        ([node("a", [9 * HOUR], 1, stale=True)], [holder("job", "a", 1)]),
        ([node("a", [9 * HOUR], 1)], [holder("job", "a", 1, age_seconds=60)]),
        ([node("a", [9 * HOUR], 1), node("b", [0], 1)], [holder("job", "a", 1), holder("job", "b", 1)]),
    ],
    ids=["no reading", "an old reading", "a new holder", "busy elsewhere"],
)
def test_a_job_is_not_called_idle_with(nodes, holders):
    assert idle_for("1h", cluster(nodes, holders)).jobs == []


def test_idle_gpus_that_may_be_either_jobs_are_blamed_on_neither():
    snapshot = cluster([node("a", [9 * HOUR] * 3 + [0], 3)], [holder("one", "a", 2), holder("two", "a", 1)])
    answer = idle_for("1h", snapshot)
    assert answer.jobs == [] and "2 on a, of one or two: which is not known." in jobs_text(answer)


def test_a_span_needs_a_unit():
    with pytest.raises(InputError, match="such as 30min"):
        idle_for("1", cluster([], []))


@given(st.lists(st.tuples(st.sampled_from("abc-"), st.sampled_from([None, 0, HOUR])), min_size=1, max_size=6))
def test_no_holder_of_a_busy_or_unread_gpu_is_ever_idle(devices):
    """Each device has its holder, or none, and its true reading."""
    counts = {job: sum(owner == job for owner, _ in devices) for job in "abc"}
    holders = [holder(job, "n", count) for job, count in counts.items() if count]
    snapshot = cluster([node("n", [idle for _, idle in devices], sum(counts.values()))], holders)
    for holding in holdings(snapshot):
        assert not holding.idle_seconds or all(idle == HOUR for owner, idle in devices if owner == holding.job)


@pytest.mark.parametrize("scheduler", ["ray", "kubernetes"])
@pytest.mark.parametrize("idle_one", ["a", "b", "c"])
def test_among_equal_victims_a_remedy_prefers_the_idle_one(scheduler, idle_one):
    nodes = [node(name, [HOUR * (name == idle_one)], 1) for name in "abc"]
    holders = [holder(f"job-{name}", name, 1, kind="pod") for name in "abc"]
    written = {"scheduler": scheduler, "nodes": nodes, "holders": holders, "demands": [{"resources": {"GPU": 1}}]}
    snapshot = with_idle_holders(snapshot_file.read(Document("typed.json", json.dumps(written).encode())))
    assert f"GPUs idle for 60 min) on {idle_one}" in m.waiting(snapshot)[0].remedies[0]


def test_work_that_a_quota_refuses_would_start_once_the_idle_holder_of_that_quota_ends():
    hard = {"requests.nvidia.com/gpu": "1"}
    snapshot = m.read(
        m.node("n", gpu=4),
        m.quota("gpus", hard, hard),
        m.pod("notebook", on="n", gpu=1),
        m.workload("Job", "x", 1, gpu=1),
    )
    activity = (GpuActivity(HOUR, ("default/notebook",)),)
    answer = idle_for("1h", replace(snapshot, nodes=(replace(snapshot.nodes[0], gpu_activity=activity),)))
    assert ([job.id for job in answer.jobs], [one.name for one in answer.would_start]) == (
        ["default/notebook"],
        ["default/x"],
    )
    assert answer.warnings[-1].startswith("Not every GPU has a reading on n")
