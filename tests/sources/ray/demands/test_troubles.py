"""Work that has a node and gets nowhere, on a real cluster."""

import os

import pytest

from tests.rigs.ray import NEWEST, OLDEST, RayCluster
from tests.support import eventually, roomfor

pytestmark = pytest.mark.real


@pytest.fixture(scope="module", params=[NEWEST, OLDEST], ids=["newest", "oldest"])
def cluster(request):
    # By default Ray spills a store that is over 80% full at once, and the test might not see it in that state.
    with RayCluster("--no-monitor", bin=request.param, RAY_object_spilling_threshold="1.0") as cluster:
        cluster.add_worker("--num-cpus=4", name="w1")
        yield cluster


def test_constructors_crash_loops_and_a_failed_environment(ray, tmp_path):
    ray.run(f"""
        import os
        mended = lambda: os.path.exists("{tmp_path}/mended")

        @ray.remote(num_cpus=3)
        class Loader:
            def __init__(self):
                while not mended():
                    time.sleep(0.2)
            def predict(self): ...

        @ray.remote(max_restarts=-1, max_task_retries=-1, num_cpus=0)
        class Fragile:
            def work(self):
                mended() or os._exit(1)

        @ray.remote(max_restarts=-1, num_cpus=0)
        class Stillborn:
            def __init__(self):
                mended() or os._exit(1)

        @ray.remote(max_retries=-1, num_cpus=0)
        def dies():
            mended() or os.kill(os.getpid(), 9)

        @ray.remote(max_retries=-1, retry_exceptions=True, num_cpus=0)
        def raises():
            time.sleep(0.5)
            if not mended():
                raise ConnectionError("password hunter2 refused")

        loader, fragile, stillborn = Loader.remote(), Fragile.remote(), Stillborn.remote()
        calls = [loader.predict.remote() for _ in range(7)]
        calls += [task("after", calls[-1]), fragile.work.remote(), dies.remote(), raises.remote()]
        broken = task("broken", runtime_env={{"working_dir": "file:///missing/hunter2.zip"}})
    """)
    loader = ray.waiting("Loader", "initializing")
    assert loader.message.startswith("On w1, it is still in its constructor") and "7 calls wait" in loader.message
    assert loader.waiting_seconds >= 10 and not ray.why("Loader").running
    assert "result of Loader" in ray.waiting("after", "held").message
    assert "its process died" in ray.waiting("dies", "crashing").message
    assert "1 call waits" in ray.waiting("Fragile", "crashing").message
    if ray.is_newest:
        assert ray.waiting("Stillborn", "crashing").waiting_seconds > 1
    assert "it raised ConnectionError" in ray.waiting("raises", "crashing").message
    assert "runtime environment could not be built" in ray.waiting("broken", "setup_failing").message
    assert [each.resources.numbers() for each in ray.snapshot().holders if each.name == "Loader"] == [{"CPU": 3}]
    assert "password" not in roomfor("snapshot", env=ray.cluster.env).stdout

    (tmp_path / "mended").touch()
    eventually(lambda: not {each.name for each in ray.why().waiting} & {"Loader", "dies", "raises", "Fragile", "after"})


def test_arguments_that_do_not_fit_in_the_object_store(ray):
    if not ray.is_newest:
        pytest.skip("the older Ray does not say when a node is fetching arguments")
    ray.run("""
        inputs = [ray.put(bytes(30_000_000)) for _ in range(6)]
        keep = [task("reads", each, num_cpus=0.5) for each in inputs]
    """)
    assert ray.waiting("reads", "store_full").message.startswith("On w1, Ray is still fetching arguments")
    ray.run("""
        for each in keep:
            ray.cancel(each, force=True)
        del inputs, keep, each
        inputs = [ray.put(bytes(5_000_000)) for _ in range(6)]
        keep = [task("small", each, num_cpus=0.5) for each in inputs]
    """)
    eventually(lambda: sum(each.count for each in ray.snapshot().holders if each.name == "small") == 6)
    ray.run("large = ray.put(bytes(85_000_000))")
    eventually(lambda: "object store is over 80% full on head" in "".join(ray.why().warnings))


def test_a_slow_install_and_out_of_memory_kills(ray, tmp_path):
    if not ray.is_newest:
        pytest.skip("the older Ray is installed without what pip environments need")
    os.mkfifo(requirements := tmp_path / "requirements.txt")  # pip waits for a writer
    ray.run(f"keep = task('installs', runtime_env={{'pip': ['--no-index', '-r {requirements}']}})")
    node = ray.cluster.add_worker(
        "--num-cpus=0", '--resources={"tight": 1}', env={"RAY_memory_usage_threshold": "0.01"}
    )
    ray.run("hungry = task('hungry', num_cpus=0, resources={'tight': 1}, max_retries=-1)")
    assert "its node was out of memory" in ray.waiting("hungry", "crashing").message
    assert "building its runtime environment (pip)" in ray.waiting("installs", "slow_setup").message
    ray.cluster.kill(node)
