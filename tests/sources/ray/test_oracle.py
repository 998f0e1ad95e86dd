"""Ray's own scheduler judges `fit`."""

import random

import pytest

from roomfor.core.reporting.room_for import room_for
from roomfor.parsing.requests import parse_request
from tests.support import eventually

pytestmark = pytest.mark.real

# A request that fits starts in milliseconds on a warm worker, so all that should not start are left
# waiting together, and are checked once at the end of the round.
TRY = """
@ray.remote(max_calls=0)
def quick():
    return True

def submit(wanted, zone):
    wanted = dict(wanted)
    size = {"num_cpus": wanted.pop("CPU", 0), "num_gpus": wanted.pop("GPU", 0), "memory": wanted.pop("memory", None)}
    return quick.options(**size, resources=wanted, **({"label_selector": {"zone": zone}} if zone else {})).remote()
"""


def random_request(chance):
    amounts = {
        "CPU": chance.choice([0.5, 0.5, 1, 1, 2, 2.5, 3, 5]),
        "GPU": chance.choice([0, 0, 0, 0.25, 0.6, 1, 2, 3, 4]),
        "memory": chance.choice([0, 0, 0, 1, 3, 6, 9]) * 2**30,
        "disk": chance.choice([0, 0, 0, 1, 2]),
    }
    return {name: amount for name, amount in amounts.items() if amount}, chance.choice(
        [None, None, None, "a", "!a", "in(b,c)", "c"]
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_ray_starts_exactly_the_requests_that_fit(ray, seed):
    chance = random.Random(f"{seed} {ray.is_newest}")
    ray.run(TRY + "keep, refused = [], []")
    for zone in "ab":
        cpus, gpus, gib = chance.choice([1, 1.5, 2]), chance.choice([0.5, 1, 2]), chance.choice([1, 4])
        size = (
            f"num_cpus={cpus}, num_gpus={gpus}, memory={gib * 2**30}, resources={{'disk': {chance.choice([0.5, 1])}}}"
        )
        ray.run(f"keep.append(hold('{zone}', '{zone}', {size}))")

    def settled():
        snapshot = ray.snapshot()
        assert len(snapshot.holders) == 2 and all(
            "disk" in node.resources - node.available for node in snapshot.nodes[1:]
        )
        return snapshot

    snapshot = eventually(settled)
    verdicts = []
    for wanted, zone in (random_request(chance) for _ in range(100)):
        zone = zone if ray.is_newest else None  # the older Ray has no label_selector
        work = parse_request([f"{name}={amount}" for name, amount in wanted.items()], 1, [f"zone={zone}"] * bool(zone))
        answer = room_for(snapshot, work).capacity
        if answer.uncertain:
            continue
        verdicts.append(answer.fits_now > 0)
        if answer.fits_now:
            assert ray.run(f"result = ray.get(submit({wanted}, {zone!r}), timeout=60)")
        else:
            ray.run(f"refused.append((submit({wanted}, {zone!r}), {(wanted, zone)}))")
    assert ray.run("result = [dict(refused)[ref] for ref in ray.wait(list(dict(refused)), timeout=3)[0]]") == []
    assert verdicts.count(True) >= 10 and verdicts.count(False) >= 10
