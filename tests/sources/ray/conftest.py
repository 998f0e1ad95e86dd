import pytest

from roomfor.core.decide import decide
from roomfor.sources.ray.source import RaySource
from roomfor.views.why.answer import why_answer
from tests.rigs.ray import NEWEST, OLDEST, RayCluster
from tests.support import eventually

PRELUDE = """
import time
from ray.util import placement_group, remove_placement_group
from ray.util.scheduling_strategies import In as OneOf, NodeLabelSchedulingStrategy, PlacementGroupSchedulingStrategy as In

@ray.remote
def nap(*inputs):
    time.sleep(3600)

@ray.remote
class Holder:
    def ping(self):
        return ray.get_runtime_context().get_node_id()

def hold(name, zone=None, **options):
    if zone:  # the older Ray has no label_selector
        options["scheduling_strategy"] = NodeLabelSchedulingStrategy({"zone": OneOf(zone)})
    actor = Holder.options(name=name, **options).remote()
    ray.get(actor.ping.remote())
    return actor

def task(name, *inputs, **options):
    return nap.options(name=name, **options).remote(*inputs)
"""


class Watched:
    """A cluster, a driver on it, and what roomfor says about them."""

    def __init__(self, cluster, source, driver):
        self.cluster, self.source, self.run = cluster, source, driver.run

    @property
    def is_newest(self):
        return self.cluster.bin == NEWEST

    def snapshot(self):
        return self.source.observe(names=True)

    def why(self, who=None):
        return why_answer(decide(self.snapshot(), "fast"), who)

    def waiting(self, name, reason):
        """The entry, once Ray has reported it and it has that reason."""

        def entry():
            entries = [each for each in self.why().waiting if each.name == name]
            assert reason in [each.reason for each in entries], entries
            return next(each for each in entries if each.reason == reason)

        return eventually(entry, 60)


@pytest.fixture(scope="module", params=["newest, autoscaler v2", "oldest, autoscaler v1"])
def two_workers(request):
    """Workers w1 (zone a) and w2 (zone b), each with 4 CPU and 4 GPU, under a head with neither."""
    newest = request.param.startswith("newest")
    with RayCluster(bin=NEWEST if newest else OLDEST, RAY_enable_autoscaler_v2=str(int(newest))) as cluster:
        for name, zone in (("w1", "a"), ("w2", "b")):
            size = ["--num-cpus=4", "--num-gpus=4", f"--memory={2**33}", '--resources={"disk": 2}']
            cluster.add_worker(*size, f'--labels={{"zone": "{zone}"}}', name=name, type="gpu4")
        yield cluster


@pytest.fixture
def cluster(two_workers):
    """A module that needs another cluster overrides this."""
    return two_workers


@pytest.fixture
def ray(cluster, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    source = RaySource(cluster.address)

    def is_empty():
        snapshot = source.observe()
        return not (snapshot.work or snapshot.reservations) and all(
            node.available.of(name) == node.resources.of(name) for node in snapshot.nodes for name in ("CPU", "GPU")
        )

    eventually(is_empty)
    with cluster.driver() as driver:
        driver.run(PRELUDE)
        yield Watched(cluster, source, driver)
    source.close()
