"""Slurm's rules on small clusters. The oracle in tests/sources/slurm holds the same rules against the real Slurm."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from roomfor.core.decide import decide
from roomfor.core.reporting.room_for import in_queue, room_for
from roomfor.errors import InputError
from roomfor.model.constraints import Labels
from roomfor.model.holders import Holder, Job
from roomfor.model.nodes import Node, NodeState
from roomfor.model.resources import UNIT, Resources
from roomfor.model.slurm import (
    AdvanceReservation,
    Ask,
    Association,
    Backfill,
    Dependency,
    Limit,
    MemoryRule,
    Partition,
    Qos,
    RunningJob,
    SlurmCluster,
    Submitter,
    WaitingJob,
)
from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.model.work import Demand
from roomfor.parsing.requests import parse_request
from roomfor.parsing.slurm_terms import SlurmTerms
from roomfor.views.fit import fit_answer
from roomfor.views.why.answer import why_answer

NOW, HOUR = 1_800_000_000, 3600
ANN, BOB = Submitter("ann", "team", "normal"), Submitter("bob", "team", "normal")
PARTITION = Partition("p", is_default=True, default_memory=MemoryRule(per_cpu=1024))


def size(gpus, cpus=1):
    return Resources.parse({"GPU": gpus, "CPU": cpus})


def waits(number, gpus, hours, priority=1, nodes=1, submitter=ANN, reason="Priority", **more):
    ask = Ask(size(gpus), nodes, nodes, tasks=nodes, memory_per_cpu=1024)
    return WaitingJob(str(number), submitter, ("p",), ask, round(hours * 60), reason, priority, **more)


def cluster(running=(), waiting=(), nodes="ab", drained="", labels=None, **slurm):
    """Nodes of 8 GPUs and 16 CPUs. `running` has a node, GPUs and hours left for each of bob's jobs 1, 2, 3..."""
    holders = [
        Holder("run", node, size(gpus), "job", id=str(number), job=str(number))
        for number, (node, gpus, _) in enumerate(running, 1)
    ]
    whole = size(8, 16) + Resources.parse({"memory": "64Gi"})
    return Snapshot(
        scheduler=SchedulerName.SLURM,
        taken_at=NOW,
        nodes=tuple(
            Node(
                name,
                whole,
                whole - Resources.total((holder.resources, 1) for holder in holders if holder.node == name),
                state=NodeState.DRAINING if name in drained else NodeState.READY,
                note="IDLE+DRAIN: bad fan" if name in drained else None,
                labels=Labels({"partition/p": "true", **(labels or {})}),
            )
            for name in nodes
        ),
        holders=tuple(holders),
        jobs=(*(Job(each.id, "run", user="bob") for each in holders), *(Job(job.id, "wait") for job in waiting)),
        demands=tuple(
            Demand(
                "wait",
                job.ask.total,
                job=job.id,
                ids=(job.id,),
                waits_for=tuple(each.job for each in job.dependencies),
                slurm=job,
            )
            for job in waiting
        ),
        slurm=SlurmCluster(
            **{"reader": "ann", "partitions": (PARTITION,)} | slurm,
            running=tuple(RunningJob(str(n), BOB, "p", NOW + hours * HOUR) for n, (*_, hours) in enumerate(running, 1)),
        ),
    )


def why(snapshot, job):
    entry = next(each for each in why_answer(decide(snapshot, "fast")).waiting if each.job == str(job))
    return entry, [record.command for record in entry.remedy_records or ()]


def fit(snapshot, resources, count=1, priority=None, **terms):
    work = parse_request([resources], count, terms=SlurmTerms(**terms))
    return fit_answer(room_for(snapshot, in_queue(work, None, snapshot, priority)))


def accounts(*of_team, qos=(), of_ann=()):
    return {
        "qos": (Qos("normal", qos), Qos("high", priority=9)),
        "associations": (
            Association("team", limits=of_team),
            Association("team", "ann", limits=of_ann, is_default=True, allowed_qos=("normal", "high")),
            Association("team", "bob"),
        ),
    }


BIG = waits(10, 8, 4, priority=9, nodes=2, reason="Resources")  # it needs both nodes, which are free in 2 hours
PLANNED = replace(BIG, expected_at=NOW + 2 * HOUR, planned_nodes="a,b")
HALF_FREE = [("a", 8, 2), ("b", 4, 1)]


def test_without_a_plan_from_slurm_a_job_ahead_keeps_nodes_from_its_earliest_start():
    entry, commands = why(cluster(HALF_FREE, [BIG, waits(11, 2, 4)]), 11)
    assert (entry.reason, commands) == ("queued", ["scontrol update JobId=11 TimeLimit=1:50:00"])
    assert why(cluster(HALF_FREE, [BIG, waits(11, 2, 1.5)]), 11)[0].reason == "fits"


def test_a_job_ahead_keeps_only_the_nodes_that_slurm_has_planned_for_it():
    ahead = waits(10, 8, 4, priority=9, expected_at=NOW + HOUR, planned_nodes="a")
    assert why(cluster([("a", 8, 1), ("b", 4, 2)], [ahead, waits(11, 2, 9)]), 11)[0].reason == "fits"


def test_a_job_that_is_held_or_over_a_limit_keeps_nothing():
    assert why(cluster(HALF_FREE, [replace(BIG, is_held=True), waits(11, 2, 4)]), 11)[0].reason == "fits"
    limited = accounts(qos=(Limit("MaxTRES", "GPU", 8 * UNIT, "job"),))
    assert why(cluster(HALF_FREE, [BIG, waits(11, 2, 4)], **limited), 11)[0].reason == "fits"


def test_a_higher_tier_goes_first_whatever_its_priority():
    urgent = replace(BIG, partitions=("q",), priority=1)
    both = {"partitions": (PARTITION, Partition("q", tier=2)), "labels": {"partition/q": "true"}}
    assert why(cluster(HALF_FREE, [urgent, waits(11, 2, 4, priority=99)], **both), 11)[0].reason == "queued"


@pytest.mark.parametrize("backfill", [Backfill(enabled=False), Backfill(most_jobs=1), Backfill(most_jobs_per_user=1)])
def test_no_time_limit_helps_a_job_that_backfill_does_not_reach(backfill):
    entry, commands = why(cluster(HALF_FREE, [BIG, waits(11, 2, 0.5)], backfill=backfill), 11)
    assert (entry.reason, commands) == ("queued", [])


def test_a_cancellation_is_not_offered_if_a_job_ahead_would_take_the_room():
    full = cluster([("a", 8, 2)], [waits(10, 8, 4, priority=9), waits(11, 8, 4)], nodes="a")
    assert (why(full, 10)[1], why(full, 11)[1]) == (["scancel 1"], [])


def test_a_job_ahead_may_be_booked_for_a_time_that_runs_into_maintenance():
    maintenance = (AdvanceReservation("fix", "a", NOW + 3 * HOUR, NOW + 4 * HOUR),)
    waiting = [waits(10, 8, 2, priority=9), waits(11, 1, 9)]
    commands = why(cluster([("a", 4, 2)], waiting, nodes="a", reservations=maintenance), 11)[1]
    assert commands == ["scontrol update JobId=11 TimeLimit=1:50:00"]


def test_a_jobs_booking_in_its_better_partition_keeps_it_from_starting_in_the_other():
    split = Ask(most_nodes=16, per_task=size(0), tasks=16, most_tasks_per_node=16, memory_per_cpu=1)
    job = replace(waits(10, 0, 4, is_held=True, reason="JobHeldUser"), ask=split, partitions=("p", "q"))
    both = cluster([("a", 1, 2), ("b", 1, 2)], [job], partitions=(PARTITION, Partition("q", tier=2)))
    only_a = replace(both.nodes[0], labels=Labels({"partition/p": "true", "partition/q": "true"}))
    commands = why(replace(both, nodes=(only_a, both.nodes[1])), 10)[1]
    assert commands[0] == "scontrol update JobId=10 TimeLimit=1:50:00 && scontrol release 10"


def test_a_limit_is_not_freed_for_a_job_if_one_of_another_partition_may_take_it():
    def commands(partition):
        behind = replace(waits(11, 1, 1, reason="AssocGrpGRES"), partitions=(partition,))
        limited = accounts(Limit("GrpTRES", "GPU", 4 * UNIT, "group"))
        waiting = [waits(10, 4, 1, priority=9, reason="AssocGrpGRES"), behind]
        return why(cluster([("a", 4, 2)], waiting, labels={"partition/q": "true"}, **limited), 10)[1]

    assert (commands("p"), commands("q")) == (["scancel 1"], [])


def test_the_job_whose_result_it_needs_is_never_cancelled():
    dependent = waits(10, 8, 1, reason="Dependency", dependencies=(Dependency("afterok", "1"),))
    entry, commands = why(cluster([("a", 8, 2)], [dependent], nodes="a"), 10)
    assert commands == [] and "first step" in entry.message


def test_a_long_chain_of_dependencies_is_followed_to_its_root():
    links = [(number, number - 1 if number > 10 else 1) for number in range(10, 2010)]
    chain = [waits(n, 1, 1, reason="Dependency", dependencies=(Dependency("afterok", str(on)),)) for n, on in links]
    message = why(cluster([("a", 1, 2)], chain[::-1]), 2009)[0].message
    assert "in turn waits for job 1 (run, user bob) to succeed. Job 1 runs, until" in message


def test_a_drained_node_is_named_with_its_reason():
    entry, commands = why(cluster([], [waits(10, 8, 1, nodes=2, reason="Resources")], drained="b"), 10)
    assert "b (draining: IDLE+DRAIN: bad fan)" in entry.message
    assert commands == ["scontrol update NodeName=b State=RESUME"]


def test_tasks_may_be_split_unevenly_and_cpus_come_in_whole_cores():
    def reason(tasks, **more):
        ask = Ask(most_nodes=tasks, per_task=size(0, 3), tasks=tasks, most_tasks_per_node=tasks, memory_per_cpu=1)
        return why(cluster([("a", 1, 1)], [replace(waits(10, 0, 1), ask=ask)], **more), 10)[0].reason

    assert (reason(10), reason(11)) == ("fits", "too_few_nodes")  # 15 and 16 CPUs hold 5 tasks each
    assert reason(10, labels={"slurm/threads-per-core": "2"}) == "fragmented"  # only 14 are in whole cores


def test_an_exclusive_job_needs_the_memory_of_every_cpu():
    def reason(memory_per_cpu):
        ask = Ask(size(1), exclusive=True, memory_per_cpu=memory_per_cpu)
        return why(cluster([], [replace(waits(10, 1, 1), ask=ask)]), 10)[0].reason

    assert (reason(4096), reason(4097)) == ("fits", "too_large")


def test_slurms_time_for_a_job_counts_even_without_its_nodes():
    behind = waits(11, 2, 4, priority=5)
    assert fit(cluster(HALF_FREE, [BIG, behind]), "GPU=1", time="60").answer == "unknown"
    planned = replace(behind, expected_at=NOW + 6 * HOUR)
    assert fit(cluster(HALF_FREE, [BIG, planned]), "GPU=1", time="60").answer == "yes"


def test_a_limit_of_the_qos_replaces_the_users_but_an_accounts_binds_all_its_users():
    def reason(*of_team, **limits):
        return why(cluster([("a", 4, 1)], [waits(10, 4, 1)], **accounts(*of_team, **limits)), 10)[0].reason

    two_each, six_each = (Limit("MaxTRES", "GPU", gpus * UNIT, "job") for gpus in (2, 6))
    assert (reason(of_ann=(two_each,)), reason(of_ann=(two_each,), qos=(six_each,))) == ("too_large", "fits")
    assert reason(Limit("GrpTRES", "GPU", 6 * UNIT, "group")) == "quota"
    assert reason(qos=(Limit("MaxTRESPU", "GPU", 6 * UNIT, "user"),)) == "fits"  # the running job is bob's


def test_fit_gives_the_largest_job_for_its_time_limit():
    busy = cluster(HALF_FREE, [PLANNED])
    short, long = fit(busy, "GPU=1", time="90"), fit(busy, "GPU=1", time="4:00:00")
    assert (short.answer, short.fits_now) == ("yes", 4) and "15 CPU, 4 GPU, 64 GiB memory, on b" in short.terms
    assert long.answer == "no" and "`--time=1:50:00`" in long.waiting[0].remedies[0]
    assert fit(busy, "GPU=1", time="4:00:00", priority=10).answer == "yes"


def test_fit_does_not_say_no_to_a_job_whose_qos_may_put_it_first():
    assert fit(cluster(HALF_FREE, [PLANNED], **accounts()), "GPU=1", time="4h", qos="high").answer == "unknown"


def test_fit_does_not_say_no_for_a_booking_that_slurm_does_not_show():
    answer = fit(cluster(HALF_FREE, [BIG]), "GPU=1", time="4h")
    assert (
        answer.answer == "unknown" and "To be sure that yours starts, give it a time limit of 1:50:00" in answer.terms
    )


def test_fit_does_not_say_yes_without_all_the_facts():
    assert fit(cluster(), "GPU=1").answer == "yes"
    assert fit(cluster(unread=("QOS",)), "GPU=1").answer == "unknown"
    assert fit(cluster(reader="", **accounts()), "GPU=1").answer == "unknown"
    assert fit(cluster(partitions=(replace(PARTITION, allowed_groups=("staff",)),)), "GPU=1").answer == "unknown"


def test_fit_counts_copies_within_limits_and_reservations():
    limited = cluster(**accounts(of_ann=(Limit("MaxJobs", "job", 3 * UNIT, "user"),)))
    assert (fit(limited, "GPU=1", 5).answer, fit(limited, "GPU=1", 5).fits_now) == ("partly", 3)
    reserved = cluster(reservations=(AdvanceReservation("fix", "a", NOW + HOUR, NOW + 2 * HOUR),))
    assert [fit(reserved, "GPU=8", 2, time=time).fits_now for time in ("50", "70")] == [2, 1]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"partition": "q"}, "No partition is called 'q'"),
        ({"qos": "hihg"}, "Did you mean 'high'"),
        ({"user": "eve"}, "eve may not use"),
        ({"time": "soon"}, "not a time limit"),
        ({"nodes": "0"}, "number of nodes"),
    ],
)
def test_fit_refuses_what_sbatch_would(terms, message):
    with pytest.raises(InputError, match=message):
        fit(cluster(**accounts()), "GPU=1", **terms)


@pytest.mark.parametrize(
    ("written", "minutes"), [("90", 90), ("1:30", 2), ("1:30:00", 90), ("1-12", 2160), ("2-00:05", 2885), ("1.5h", 90)]
)
def test_a_time_limit_is_read_as_sbatch_reads_it(written, minutes):
    assert SlurmTerms(time=written).as_job().minutes == minutes


GPUS, HOURS, NODE_COUNTS = st.integers(1, 8), st.integers(1, 9), st.integers(1, 3)


@given(
    st.lists(st.tuples(GPUS, HOURS), min_size=3, max_size=3),
    st.lists(st.tuples(GPUS, HOURS, NODE_COUNTS), max_size=4),
    st.tuples(GPUS, HOURS, NODE_COUNTS),
)
def test_fit_agrees_with_why_and_less_time_never_hurts(held, ahead, asked):
    running = [(node, gpus, hours) for node, (gpus, hours) in zip("abc", held, strict=True)]
    line = [waits(10 + place, gpus, hours, 9 - place, nodes) for place, (gpus, hours, nodes) in enumerate(ahead)]
    gpus, hours, nodes = asked
    before = cluster(running, line, nodes="abc")
    answer = fit(before, f"GPU={gpus}", time=f"{hours}h", nodes=str(nodes))
    submitted = why(cluster(running, [*line, waits(99, gpus, hours, 1, nodes)], nodes="abc"), 99)[0]
    assert submitted.reason == (answer.waiting[0].reason if answer.waiting else "fits")
    assert answer.answer != "yes" or fit(before, f"GPU={gpus}", time="30", nodes=str(nodes)).answer == "yes"
