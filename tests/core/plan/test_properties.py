"""Seeded random clusters, judged by a checker and a brute force that share no code with the planner."""

import json
import random
from functools import cache
from itertools import product

import pytest
from msgspec.structs import replace

from benchmarks.planner import cases
from benchmarks.planner.check import check, gpus_fit
from roomfor.core.decide import decide
from roomfor.core.plan import plan_capacity
from roomfor.model.nodes import NodeState
from roomfor.model.resources import GPU, UNIT, Resources
from roomfor.model.work import Demand, Gang
from roomfor.views.answer import to_plain
from roomfor.views.plan.answer import plan_answer
from tests.support import shared, snapshot

EFFORTS = ("fast", "best")


def checked(cluster, effort):
    """The plan, and how many requests it leaves."""
    report = decide(cluster, effort, evidence=False)
    return report.plan, check(cluster, to_plain(plan_answer(report)))


def random_shape(rng):
    return cases.shape(rng.choice((0.5, 1, 2, 3, 5)), rng.choice((0, 1, 4, 9)), rng.choice((0, 0, 0, 0.3, 0.6, 1, 2)))


def random_types(rng, count):
    sizes = [(rng.choice((4, 6, 8, 16)), rng.choice((8, 16, 32)), rng.choice((0, 0, 1, 2, 4))) for _ in range(count)]
    return [
        {
            "name": f"t{index}",
            "resources": cases.shape(cores, gib, gpus),
            "price": round((cores + gib / 8 + 12 * gpus) * rng.uniform(0.03, 0.05), 3),
        }
        for index, (cores, gib, gpus) in enumerate(sizes)
    ]


def random_cluster(seed):
    rng = random.Random(seed)

    def sometimes(chance, **fields):
        return fields if rng.random() < chance else {}

    def placed_by():
        return sometimes(0.2, selector={"zone": rng.choice(("a", "!a"))})

    types = [
        each
        | {"labels": {"zone": rng.choice("ab")}}
        | sometimes(0.3, max_workers=rng.randint(2, 6))
        | sometimes(0.1, min_workers=2)
        | sometimes(0.1, step=2)
        | sometimes(0.1, priority=1)
        for each in random_types(rng, rng.choice((1, 3, 5, 14)))
    ]
    nodes = [
        {
            "type": each["name"],
            "count": rng.randint(1, 3),
            "state": rng.choice(("ready", "ready", "starting", "draining")),
        }
        | sometimes(0.5, available={name: amount // 2 for name, amount in each["resources"].items()})
        for each in rng.choices(types, k=rng.randint(0, 3))
    ]
    demands = [
        {"resources": random_shape(rng), "count": rng.choice((1, 2, 7, 40))}
        | placed_by()
        | sometimes(0.1, fallbacks=[{"zone": "b"}])
        for _ in range(rng.randint(0, 6))
    ]
    gangs = [
        {
            "strategy": rng.choice(("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")),
            "bundles": [random_shape(rng) for _ in range(rng.randint(1, 2))] * rng.randint(1, 2),
            "count": rng.choice((1, 1, 3, 10)),
        }
        | placed_by()
        for _ in range(rng.choice((0, 0, 1, 3)))
    ]
    written = {"node_types": types, "nodes": nodes, "demands": demands, "gangs": gangs}
    written |= sometimes(0.3, max_workers=rng.randint(0, 12)) | sometimes(0.2, max_usd_per_hour=rng.uniform(0, 12))
    return snapshot(json.dumps(written | sometimes(0.1, floor=[{"resources": {"CPU": 1}, "count": 60}])))


def tiny_cluster(seed):
    rng = random.Random(seed)
    demands = [{"resources": random_shape(rng), "count": rng.randint(1, 4)} for _ in range(rng.randint(1, 3))]
    return snapshot(json.dumps({"node_types": random_types(rng, 3), "demands": demands}))


def brute_force(cluster, workers):
    """Of all ways to fill so many nodes: the fewest shapes starved, then requests left, then the lowest price."""
    counts = tuple(each.count for each in cluster.demands)

    def holds(node_type, load):
        pairs = [(each.resources, count) for each, count in zip(cluster.demands, load, strict=True)]
        gpus = [shape[GPU] for shape, count in pairs if GPU in shape for _ in range(count)]
        return not Resources.total(pairs) - node_type.resources and gpus_fit(gpus, node_type.resources.of(GPU) // UNIT)

    loads = [load for load in product(*(range(count + 1) for count in counts)) if any(load)]
    prices = {load: min((t.price for t in cluster.node_types if holds(t, load)), default=None) for load in loads}

    @cache
    def best(left, nodes):
        options = [(sum(rest == count for rest, count in zip(left, counts, strict=True)), sum(left), 0)]
        for load, price in prices.items() if nodes else ():
            rest = tuple(have - used for have, used in zip(left, load, strict=True))
            if price is not None and min(rest) >= 0:
                starved, unplaced, cost = best(rest, nodes - 1)
                options.append((starved, unplaced, cost + price))
        return min(options)

    return best(counts, workers)


def test_every_plan_is_valid_and_best_is_never_worse_than_fast():
    for seed in range(80):
        cluster = random_cluster(seed)
        (fast, fast_left), (best, best_left) = (checked(cluster, effort) for effort in EFFORTS)
        if fast_left == best_left and len(fast.unplaced) == len(best.unplaced) and not cluster.floor:
            assert best.usd_per_hour <= fast.usd_per_hour, seed
        assert fast_left or not best_left, seed


def test_tiny_cases_are_within_two_percent_of_brute_force_and_the_bound_is_below_it():
    for seed in range(40):
        cluster = tiny_cluster(seed)
        _, least_left, cheapest = brute_force(cluster, workers=12)
        plan, left = checked(cluster, "best")
        assert left == least_left, seed
        assert (plan.lower_bound or 0) - 1e-6 <= cheapest <= plan.usd_per_hour + 1e-6 <= cheapest * 1.02 + 2e-6, seed


def test_under_a_cap_tiny_cases_place_within_one_request_of_brute_force():
    for seed in range(40):
        cluster = replace(tiny_cluster(seed), max_workers=1 + seed % 3)
        starved, least_left, _ = brute_force(cluster, cluster.max_workers)
        plan, left = checked(cluster, "best")
        assert sum(each.count == cluster.demands[each.work].count for each in plan.unplaced) == starved, seed
        assert left <= least_left + 1, seed


@pytest.mark.parametrize("effort", EFFORTS)
def test_adding_impossible_demand_changes_nothing(effort):
    huge, odd = Resources.parse({"CPU": 999}), Resources.parse({"CPU": 1, "odd": 1})
    for seed in range(15):
        cluster = random_cluster(seed)
        demands = (Demand("huge", huge, 800), *cluster.demands, Demand("odd", odd, 9))
        noisy = replace(
            cluster, demands=demands, gangs=(*cluster.gangs, Gang("half", (odd, Resources.parse({"CPU": 1}))))
        )
        assert plan_capacity(noisy, effort).launch == plan_capacity(cluster, effort).launch, seed


@pytest.mark.parametrize("effort", EFFORTS)
def test_input_order_changes_nothing(effort):
    def outcome(cluster):
        plan = plan_capacity(cluster, effort)
        return plan.launch, {cluster.work[each.work].name: (each.count, each.limit) for each in plan.unplaced}

    for seed in range(15):
        cluster = random_cluster(seed)
        turned = {part: getattr(cluster, part)[::-1] for part in ("nodes", "node_types", "demands", "gangs")}
        assert outcome(replace(cluster, **turned)) == outcome(cluster), seed


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("name", ["equal_1m", "ml_200", "memory_800", "batch_8k", "distinct_500", "gangs_20"])
def test_planning_again_while_the_nodes_start_adds_little_and_soon_nothing(name, effort):
    cluster, bills = snapshot(json.dumps(cases.generated()[name])), []
    while (plan := plan_capacity(cluster, effort)).launch:
        bills.append(plan.usd_per_hour)
        ordered = (each.new_nodes(plan.launch[each.name]) for each in cluster.node_types if each.name in plan.launch)
        starting = (replace(node, name=f"{node.name}-{len(bills)}", state=NodeState.STARTING) for node in ordered)
        cluster = replace(cluster, nodes=(*cluster.nodes, *starting))
        assert len(bills) <= 6 and sum(bills) <= {"fast": 1.2, "best": 1.06}[effort] * bills[0], bills


def test_costs_on_the_public_trace_meet_their_targets():
    for line in shared("planner/targets.tsv").read_text().splitlines()[1:]:
        name, _, cannot_run, ray_usd, best_known_usd, *_ = line.split("\t")
        cluster = snapshot(shared(f"planner/cases/{name}.json").read_text())
        (fast, fast_left), (best, best_left) = (checked(cluster, effort) for effort in EFFORTS)
        assert fast_left == best_left == int(cannot_run), name
        assert ray_usd == "-" or fast.usd_per_hour <= float(ray_usd), name
        assert best.usd_per_hour <= min(fast.usd_per_hour, 1.01 * float(best_known_usd)), name


def sliced_cluster(seed):
    rng = random.Random(seed)
    steps = (1,) if seed % 3 == 0 else (1, 1, 2, 8, 64, 256)
    types = [each | {"step": rng.choice(steps)} for each in random_types(rng, rng.choice((2, 3, 6, 14)))]
    demands = [
        {"resources": random_shape(rng), "count": rng.choice((1, 3, 8, 40, 700))} for _ in range(rng.randint(1, 4))
    ]
    return snapshot(json.dumps({"node_types": types, "demands": demands}))


@pytest.mark.parametrize(("effort", "seeds"), [("fast", 150), ("best", 30)])
def test_no_plan_costs_more_than_the_cheapest_single_type_that_would_do(effort, seeds):
    compared = 0
    for seed in range(seeds):
        cluster = sliced_cluster(seed)
        plan, _ = checked(cluster, effort)
        for node_type in cluster.node_types:
            alone = plan_capacity(replace(cluster, node_types=(node_type,)), "fast")
            if not alone.unplaced:
                compared += 1
                # Fewer, larger nodes are preferred, for 0.14% more at each doubling of the price.
                assert not plan.unplaced and plan.usd_per_hour <= alone.usd_per_hour * 1.007, (seed, node_type.name)
    assert compared > seeds
