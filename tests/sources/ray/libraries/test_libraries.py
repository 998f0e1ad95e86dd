"""Serve, Train, Tune and Data on a real cluster, and what may be moved."""

import sys
from subprocess import DEVNULL
from unittest import mock

import pytest
from msgspec.structs import replace

from roomfor.clients.ray import gcs
from roomfor.core.decide import decide
from roomfor.core.disruption.retention import Keep
from roomfor.errors import InputError
from roomfor.model.nodes import NodeType
from roomfor.model.resources import Resources
from roomfor.sources.ray.reading.version import RayVersion
from roomfor.sources.ray.source import RaySource
from roomfor.views.why.answer import why_answer
from tests.rigs.ray import RayCluster
from tests.support import eventually, roomfor, roomfor_json

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def cluster():
    """One worker, w1, with 2 CPU and 2 GPU."""
    with RayCluster("--no-monitor", RAY_enable_autoscaler_v2="1") as cluster:
        size = ("--num-cpus=2", "--num-gpus=2", '--resources={"accelerator_type:A10G": 1}')
        cluster.add_worker(*size, "--labels=zone=a", name="w1", type="gpu2")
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


@pytest.fixture
def serve(ray):
    """Replicas outlive their driver."""
    ray.run("from ray import serve")
    yield
    ray.run("serve.shutdown()")


def test_a_deployment_is_found_by_its_short_name_and_its_remedy_works(ray, serve):
    ray.run("""
        @serve.deployment(ray_actor_options={"num_gpus": 1, "num_cpus": 0})
        class LLM:
            def __call__(self): ...

        def deploy(**options):
            serve._run(LLM.options(**options).bind(), name="chat", route_prefix=None, _blocking=False)

        serve.start(proxy_location="HeadOnly")
        deploy(num_replicas=3)
    """)
    entry = eventually(lambda: "chat/LLM: 2 of 3 replicas" in (e := ray.waiting("chat/LLM", "full")).message and e)
    assert entry.kind == "replica" and 0 < entry.waiting_seconds < 300 and "does not end by itself" in entry.message
    assert "set num_replicas of chat/LLM to 2" in entry.remedies and "stop" not in "".join(entry.remedies)
    eventually(lambda: [each.name for each in ray.why("LLM").waiting] == ["chat/LLM"])
    assert "(chat/LLM): full" in roomfor("status", env=ray.cluster.env).stdout
    eventually(lambda: [each.kind for each in ray.snapshot().holders if each.movable] == ["replica"] * 2)
    assert [each.movable for each in ray.snapshot().holders if each.kind == "proxy"] == [False]
    with mock.patch.object(RayVersion, "of", return_value=RayVersion((2, 59))):  # whose Serve would never move them
        assert [each.movable for each in ray.snapshot().holders if each.kind == "replica"] == [False] * 2

    ray.run("deploy(autoscaling_config={'min_replicas': 1, 'initial_replicas': 3, 'max_replicas': 3})")
    eventually(lambda: "set max_replicas of chat/LLM to 2" in ray.waiting("chat/LLM", "full").remedies)
    ray.run("deploy(num_replicas=2)")
    eventually(lambda: ray.run("result = serve.status().applications['chat'].status == 'RUNNING'"))
    eventually(lambda: not ray.why().waiting)

    ray.run("""
        @serve.deployment(health_check_period_s=0.5)
        class Flaky:
            def __init__(self):
                import os
                os._exit(1)

        serve._run(Flaky.bind(), name="flaky", route_prefix=None, _blocking=False)
        sharded = LLM.options(placement_group_bundles=[{"GPU": 1}, {"GPU": 4}], num_replicas=2)
        serve._run(sharded.bind(), name="sharded", route_prefix=None, _blocking=False)
    """)
    eventually(lambda: "0 of 2 replicas" in ray.waiting("sharded/LLM", "too_large").message)
    eventually(lambda: [each.count for each in ray.why("sharded").waiting] == [2])
    assert "its process died" in ray.waiting("flaky/Flaky", "crashing").message


TRAIN = """
import sys
from ray.train import RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

size = ScalingConfig(num_workers=int(sys.argv[1]), use_gpu=True)
DataParallelTrainer(lambda: None, scaling_config=size, run_config=RunConfig(name="llama-ft")).fit()
"""


def script(ray, name, code, *arguments, env=None):
    (path := ray.cluster.folder / name).write_text(code)
    return ray.cluster.spawn([sys.executable, path, *map(str, arguments)], env, stdout=DEVNULL, stderr=DEVNULL)


def test_a_worker_group_that_a_cap_forbids_keeps_its_age_and_buys_nothing(ray):
    def capped():
        gpu2 = NodeType("gpu2", Resources.parse({"CPU": 2, "GPU": 2}), max_workers=1)
        gpu1 = NodeType("gpu1", Resources.parse({"GPU": 1}), max_workers=1)
        report = decide(replace(ray.snapshot(), node_types=(gpu2, gpu1)))
        assert not report.plan.launch or pytest.fail(f"bought {report.plan.launch} for {report.snapshot.floor}")
        return why_answer(report)

    run = script(ray, "finetune.py", TRAIN, 4, env={"RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "3"})
    first = eventually(lambda: (why := capped()).floor and why.waiting[:1] and why.waiting[0].bundles and why)
    assert (first.waiting[0].name, first.waiting[0].kind) == ("Train in finetune.py", "worker group")
    assert [job.state for job in first.jobs] == ["waiting"]
    assert "set num_workers of Train in finetune.py to 2" in first.waiting[0].remedies
    assert any(remedy.startswith("raise max_workers to 2") for remedy in first.waiting[0].remedies)
    assert [(each.count, each.caller) for each in first.floor] == [(4, "Train in finetune.py")]
    later = eventually(lambda: next((e for e in capped().waiting if e.bundles and e.ids != first.waiting[0].ids), None))
    assert later.waiting_seconds >= 3
    with pytest.raises(InputError, match=r"Train in finetune\.py"):
        eventually(lambda: ray.why().waiting and ray.why("llama-ft"))

    ray.cluster.kill(run)
    eventually(lambda: (why := capped()).floor and "has ended" in why.floor[0].message)
    assert script(ray, "finetune.py", TRAIN, 2).wait(180) == 0


TUNE = """
import sys, time
import ray
from ray import tune

CROWD = sys.argv[1] == "crowd"

def objective(config):
    while CROWD and ray.available_resources().get("CPU"):
        time.sleep(0.2)
    ray.data.range(2, override_num_blocks=1).map(lambda row: row).take_all()

limits = tune.TuneConfig(num_samples=int(sys.argv[2]), max_concurrent_trials=int(sys.argv[3]) or None)
sys.exit(tune.Tuner(objective, tune_config=limits).fit().num_errors)
"""


def test_trials_that_hold_every_cpu_and_wait_for_their_data_tasks_are_a_deadlock(ray):
    run = script(ray, "sweep.py", TUNE, "crowd", 3, 0)

    def stuck():
        waiting = {each.kind: each for each in ray.why().waiting if each.reason == "deadlock"}
        assert waiting.keys() == {"task", "trial"}, ray.why().waiting
        return waiting

    waiting = eventually(stuck, 180)
    assert "ReadRange" in waiting["task"].name and "2 trials of objective (job sweep.py" in waiting["task"].message
    assert waiting["trial"].message.startswith("objective: 2 of 3 trials.")
    assert waiting["task"].remedies == waiting["trial"].remedies == ["set max_concurrent_trials of objective to 1"]
    ray.cluster.kill(run)
    assert script(ray, "sweep.py", TUNE, "alone", 2, 1).wait(180) == 0


DATA = """
import os, sys, time
import ray

GO = sys.argv[2]

class Embedder:
    def __call__(self, batch):
        while not os.path.exists(GO):
            time.sleep(0.2)
        return batch

rows = ray.data.range(8, override_num_blocks=8)
rows.map_batches(Embedder, concurrency=int(sys.argv[1]), num_gpus=1, num_cpus=0, batch_size=1).take_all()
"""


def test_a_pool_works_with_fewer_actors_than_it_wants(ray, tmp_path):
    run = script(ray, "embed.py", DATA, 3, tmp_path / "go")
    name = "MapBatches(Embedder)"
    entry = eventually(lambda: "2 of 3 pool actors" in (e := ray.waiting(name, "full")).message and e, 180)
    assert "works meanwhile" in entry.message and ray.why("Embedder").waiting[0].name == name
    assert f"set concurrency of {name} to 2" in entry.remedies and "stop" not in "".join(entry.remedies)
    eventually(lambda: "Data in embed.py" in [each.caller for each in ray.why().floor or ()])
    (tmp_path / "go").touch()
    assert run.wait(180) == 0


def test_a_pool_that_leaves_no_cpu_for_the_tasks_that_feed_it_is_a_deadlock(ray, tmp_path):
    (tmp_path / "go").touch()
    on_cpus = DATA.replace("num_gpus=1, num_cpus=0", "num_cpus=1")
    run = script(ray, "embed.py", on_cpus, 2, tmp_path / "go")
    entry = eventually(lambda: ray.waiting("ReadRange", "deadlock"), 180)
    assert entry.remedies[0] == "set concurrency of MapBatches(Embedder) to 1"
    ray.cluster.kill(run)
    assert script(ray, "embed.py", on_cpus, 1, tmp_path / "go").wait(180) == 0


def test_an_accelerator_type_is_no_misspelling_of_another(ray):
    ray.run("keep = task('newer', num_gpus=1, accelerator_type='H100')")
    entry = ray.waiting("newer", "unknown_resource")
    assert "The types here are A10G" in entry.message and "A10G" not in "".join(entry.remedies)
    assert roomfor_json("fit", "GPU=1", "accelerator_type=A10G", env=ray.cluster.env)["fits_now"] == 2
    assert ray.run("result = ray.get(ray.remote(lambda: 1).options(num_gpus=1, accelerator_type='A10G').remote())")
