"""Records that are wrong or missing in ways that a real cluster does not produce on demand."""

import json

import pytest

from roomfor.clients.ray.gcs import message_type
from roomfor.core.decide import decide
from roomfor.errors import SourceError
from roomfor.sources import snapshot_file
from roomfor.sources.ray.names import with_names
from roomfor.sources.ray.reading import records
from roomfor.sources.ray.reading.state import ClusterState
from roomfor.sources.ray.source import RaySource
from tests.support import snapshot

NOW, JOB, RUNNING, IDLE = 1000, b"\x01\0\0\0", 1, 3


def state(status=RUNNING, **more):
    node = {"node_id": b"n", "total_resources": {"CPU": 2}, "available_resources": {"CPU": 2}}
    return ClusterState(
        message_type("ClusterResourceState")(
            node_states=[node | {"status": status, "idle_duration_ms": 60_000}], **more
        )
    )


@pytest.mark.parametrize(("status", "holders"), [(RUNNING, 1), (IDLE, 0)])
def test_a_task_whose_end_was_never_recorded_does_not_hold_an_idle_node(status, holders):
    task = {
        "task_id": b"t",
        "task_info": {"name": "f", "job_id": JOB},
        "state_updates": {"node_id": b"n", "state_ts_ns": {8: 1}},
    }
    tables = records.Tables(
        message_type("GetTaskEventsReply")(events_by_task=[task]), [], [], [message_type("JobTableData")(job_id=JOB)]
    )
    assert len(with_names(state(status), tables, NOW).holders) == holders


def test_when_the_records_cannot_be_read_the_shapes_remain(monkeypatch):
    def fail(gcs, version):
        raise SourceError("Ray did not answer.")

    monkeypatch.setattr(records, "fetch", fail)
    waiting = state(pending_resource_requests=[{"request": {"resources_bundle": {"CPU": 4}}, "count": 7}])
    read = RaySource("127.0.0.1:1")._named(waiting, NOW)
    assert read.partial and read.demands[0].count == 7 and "without names: Ray did not answer." in read.warnings[0]


def test_a_limit_on_replicas_per_node_becomes_a_rule_not_a_resource():
    shape = {"CPU": 0.1, "node:__internal_implicit_resource_app": 0.5}
    (demand,) = (
        state(pending_resource_requests=[{"request": {"resources_bundle": shape}, "count": 5}]).snapshot().demands
    )
    assert (demand.resources.numbers(), [rule.default for rule in demand.rules]) == ({"CPU": 0.1}, [2])


@pytest.mark.parametrize(
    ("entrypoint", "name"),
    [
        ("/env/bin/python3.11 -u jobs/finetune.py --key=secret other.py", "finetune.py"),
        ("python -m team.train --key secret", "team.train"),
        ('python -c "import secret.py"', None),
        ("(interactive_shell) python", None),
    ],
)
def test_a_job_is_named_for_its_script_and_keeps_no_argument(entrypoint, name):
    job = message_type("JobTableData")(job_id=JOB, entrypoint=entrypoint)
    read = with_names(state(), records.Tables(message_type("GetTaskEventsReply")(), [], [], [job]), NOW)
    assert read.jobs[0].name == name and "secret" not in repr(read)


def test_an_absurd_amount_that_ray_accepts_is_too_large_and_can_be_saved():
    waiting = state(pending_resource_requests=[{"request": {"resources_bundle": {"CPU": 9e13}}, "count": 1}])
    saved = snapshot(json.dumps(snapshot_file.to_plain(waiting.snapshot())))
    assert [verdict.reason for verdict in decide(saved).verdicts] == ["too_large"]
