import json
import sqlite3
from contextlib import closing

import pytest

from roomfor.core.decide import decide, decide_about
from roomfor.core.reporting.past_waits import Waits
from roomfor.core.reporting.selection import Selection
from roomfor.documents import Document
from roomfor.runtime.redaction import redacted
from roomfor.sources import snapshot_file
from roomfor.storage import waits
from roomfor.views.inquiry import inquire
from roomfor.views.story import recorded_steps
from tests.rigs.kubernetes import ControlPlane
from tests.rigs.server import Server
from tests.sources.kubernetes import manifests as m
from tests.support import eventually, roomfor

NODE = {"name": "n", "resources": {"GPU": 1}}
WAITING = {"nodes": [NODE | {"available": {}}], "demands": [{"name": "fit", "job": "j", "resources": {"GPU": 1}}]}
RUNNING = {"nodes": [NODE], "holders": [{"name": "fit", "job": "j", "node": "n", "resources": {}, "age_seconds": 5}]}


def recorded(who, *moments):
    """The steps of a history that has seen these snapshots, 100 s apart. None stands for a restart."""
    following = Waits()
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {waits.TABLE}")
        for number, written in enumerate(moments, start=10):
            if written is None:
                following = Waits()
                continue
            snapshot = snapshot_file.read(Document("typed.json", json.dumps(written).encode()))
            following.observe(snapshot, decide(snapshot, "fast").verdicts, 100 * number)
            waits.save(database, following.take())
        return sorted(recorded_steps(waits.last_of(database, who)), key=lambda step: step.since)


def story(snapshot, who):
    return [step.message for step in inquire(decide_about(snapshot, who), who, Selection(snapshot)).story or ()]


def event(pod, reason, message, **fields):
    subject = {"kind": "Pod", **m.named(pod)}
    return m.resource("v1", "Event", f"{pod}.1", reason=reason, message=message, involvedObject=subject, **fields)


def test_a_job_that_has_ended_is_known_by_its_wait_and_its_run():
    steps = recorded("j", WAITING, WAITING, RUNNING, RUNNING, RUNNING, {"nodes": [NODE]})
    told = [(step.what, round(step.since), step.until, step.reason) for step in steps]
    assert told == [("waited", 1000, 1100, "full"), ("ran", 1200, 1400, None)]


def test_a_job_that_never_waited_has_a_story_and_a_restart_does_not_split_its_run():
    older = RUNNING | {"holders": [RUNNING["holders"][0] | {"age_seconds": 204}]}
    (step,) = recorded("j", RUNNING, None, older, older, {})
    assert (step.what, round(step.since), step.until) == ("ran", 995, 1300)


@pytest.mark.parametrize(("fields", "what"), [({"ends": False}, ["drained"]), ({"movable": True}, ["moved"]), ({}, [])])
def test_work_that_leaves_a_draining_node_was_drained_unless_it_may_have_finished(fields, what):
    draining = {"nodes": [NODE | {"state": "draining"}], "holders": [RUNNING["holders"][0] | fields]}
    assert [step.what for step in recorded("j", draining, {})] == ["ran", *what]


def test_a_replaced_pod_is_found_by_its_jobs_name_and_not_by_a_longer_one():
    labels = {"pod-template-hash": "7d9f8b6c4"}
    snapshot = m.read(
        m.node("n"),
        m.pod("web-7d9f8b6c4-aaaaa", labels=labels, owner="ReplicaSet/web-7d9f8b6c4", cpu=9),
        m.pod("web-api-0", on="n", owner="StatefulSet/web-api"),
        event(
            "web-7d9f8b6c4-zzzzz",
            "Evicted",
            "The node was low on memory.",
            source={"component": "kubelet", "host": "n"},
        ),
        event("web-api-1", "Evicted", "Evicted pod: Underutilized", source={"component": "karpenter"}),
        event("web-api-0", "TaintManagerEviction", "Cancelling deletion of Pod default/web-api-0"),
    )
    assert story(snapshot, "web") == [
        'default/web-7d9f8b6c4-zzzzz (priority 0) was evicted from n by the kubelet: "The node was low on memory".'
    ]
    assert story(snapshot, "web-api") == [
        'default/web-api-1 (priority 0) was drained by Karpenter: "Evicted pod: Underutilized".'
    ]


def test_a_workload_that_kueue_preempted_names_the_winner():
    def workload(name, priority, conditions=()):
        made = m.resource("kueue.x-k8s.io/v1beta2", "Workload", name, status={"conditions": list(conditions)})
        made["metadata"]["uid"] = f"uid-{priority}"
        return made | {"spec": {"queueName": "main", "priority": priority, "podSets": []}}

    said = "Preempted to accommodate a workload (UID: uid-100, JobUID: x) due to prioritization in the ClusterQueue"
    evicted = {"type": "Evicted", "status": "True", "reason": "Preempted", "message": said}
    snapshot = m.read(m.node("n"), workload("lab/low", 10, [evicted]), workload("prod/high", 100))
    assert story(snapshot, "lab/low") == ["lab/low (priority 10) was preempted by prod/high (priority 100)."]


def test_a_tenant_learns_neither_who_preempted_them_nor_of_others_preemptions():
    winner = {"kind": "Pod", "namespace": "secret", "name": "launch"}
    events = [event(name, "Preempted", "Preempted by pod x on node n", related=winner) for name in ("lab/a", "third/b")]
    text = snapshot_file.to_text(redacted(m.read(m.node("n"), *events), ["lab"]))
    assert "lab/a" in text and not any(name in text for name in ("secret", "launch", "third"))


@pytest.mark.real
def test_the_victim_of_a_real_preemption_is_told_by_whom_also_once_the_event_has_gone(tmp_path):
    with ControlPlane() as plane:
        for name, value in (("low", 10), ("high", 1000)):
            plane.create(m.resource("scheduling.k8s.io/v1", "PriorityClass", name, False, value=value))
        plane.create(m.node("n", gpu=1))
        with Server(tmp_path, "--kube", "--interval", "0.5", env=plane.env) as server:

            def steps():
                return server.client.get("/api/v1/story", params={"who": "victim"}).json()["story"]

            victim = plane.create(m.pod("victim", spec={"priorityClassName": "low", "nodeName": "n"}, gpu=1))
            plane.run(victim)
            eventually(steps)
            plane.create(m.pod("winner", spec={"priorityClassName": "high"}, gpu=1))
            told = "default/victim (priority 10) was preempted on n by default/winner (priority 1000)."
            eventually(lambda: told in roomfor("why", "victim", "--kube", env=plane.env).stdout)
            eventually(lambda: told in [step["message"] for step in steps()])
            plane.delete(victim)
            plane.kubectl("delete", "events", "--all")
            address = f"127.0.0.1:{server.port}"
            eventually(lambda: "It neither waits nor runs now." in roomfor("why", "victim", "--server", address).stdout)
            ended = roomfor("why", "victim", "--server", address)
            assert (ended.returncode, ended.stdout.count("preempted")) == (0, 1) and told in ended.stdout
            assert roomfor("why", "never-seen", "--server", address).returncode == 2
