"""Serve, Train, Tune and Data on a real cluster, and what may be moved."""

import pytest
from msgspec.structs import replace

from roomfor.clients.ray import gcs
from roomfor.core.decide import decide
from roomfor.core.disruption.retention import Keep
from roomfor.model.nodes import NodeType
from roomfor.model.resources import Resources
from roomfor.sources.ray.source import RaySource
from tests.rigs.ray import RayCluster
from tests.support import eventually

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def cluster():
    """One worker, w1, with 2 CPU and 2 GPU."""
    with RayCluster("--no-monitor", RAY_enable_autoscaler_v2="1") as cluster:
        cluster.add_worker("--num-cpus=2", "--num-gpus=2", "--labels=zone=a", name="w1", type="gpu2")
        yield cluster


def test_only_marked_restartable_actors_that_are_free_to_go_are_movable(ray):
    ray.run("""
        @ray.remote(num_cpus=0, max_restarts=1, _labels={"roomfor/movable": "true"})
        class Marked:
            def ping(self): ...
            def keep_task(self): self.kept = task("child", num_gpus=9)
            def keep_actor(self): self.kept = Holder.options(num_gpus=9).remote()
            def keep_group(self): self.kept = placement_group([{"GPU": 9}])

        group = placement_group([{"CPU": 1}])
        options = {
            "free": {"label_selector": {"zone": "a"}},
            "unmarked": {"_labels": {}, "lifetime": "detached"},
            "fragile": {"max_restarts": 0},
            "grouped": {"scheduling_strategy": In(group)},
            "pinned": {"label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}},
            "keep_task": {}, "keep_actor": {}, "keep_group": {},
        }
        actors = {name: Marked.options(name=name, **each).remote() for name, each in options.items()}
        ray.get([getattr(actor, name, actor.ping).remote() for name, actor in actors.items()])
    """)

    def marked():
        holders = {each.ids[1]: each for each in ray.snapshot().holders if each.ids[0] == "Marked"}
        assert len(holders) == 8 and [name for name, each in holders.items() if each.movable] == ["free"]
        return holders

    holders = eventually(marked)
    assert str(holders["free"].selector) == "zone=a"
    assert [name for name, each in holders.items() if not each.ends] == ["unmarked"]
    ray.run("ray.kill(actors['unmarked'])")


def test_no_node_is_removed_while_the_records_cannot_be_read(ray, monkeypatch):
    ray.run("backlog = [task('huge' * 100, num_gpus=9) for _ in range(200)]")
    eventually(lambda: ray.waiting("huge" * 100, "too_large").count == 200)

    def read(source):
        node_type = NodeType("gpu2", Resources.parse({"CPU": 2, "GPU": 2}))
        return decide(replace(source.observe(names=True), node_types=(node_type,), idle_timeout_minutes=0))

    eventually(lambda: read(ray.source).retention.remove)
    monkeypatch.setattr(gcs, "_CHANNEL_OPTIONS", (("grpc.max_receive_message_length", 50_000),))
    report = read(RaySource(ray.cluster.address))
    assert "without names" in report.snapshot.warnings[0]
    assert not report.retention.remove and Keep.PARTIAL_READ in [each.reason for each in report.retention.kept]
    assert [(verdict.count, verdict.reason) for verdict in report.verdicts] == [(200, "too_large")]
