"""Checks a plan, as `roomfor plan --json` prints it, without any of the planner's code. Names must be unique."""

from collections import Counter
from functools import cache

from roomfor.model.resources import GPU, UNIT, Resources
from roomfor.model.work import Gang, Strategy


def check(snapshot, plan):
    """Fail an assertion for a plan that cannot run. Return how many requests and bundles it leaves."""
    types = {each.name: each for each in snapshot.node_types}
    nodes = {each.name: each for each in snapshot.nodes}
    work = {each.name: each for each in snapshot.work}
    placed, used = Counter(), Counter()
    for placement in plan["placements"]:
        node = nodes[placement["node"]] if "node" in placement else types[placement["type"]].new_nodes()
        held = Counter()
        for hold in placement["holds"]:
            assert hold["count"] > 0 and placement["count"] > 0
            held[hold["name"], Resources.parse(hold["resources"])] += hold["count"]
        _check_node(node, held, work)
        used[placement.get("node"), placement.get("type")] += placement["count"]
        placed.update({key: count * placement["count"] for key, count in held.items()})

    for (node, type_name), count in used.items():
        assert count <= (nodes[node].count if node else plan["launch"][type_name]), "uses nodes that it lacks"
    _check_limits(snapshot, types, plan["launch"])
    unplaced = {each["name"]: each["count"] for each in plan["unplaced"]}
    promised = Counter()
    for name, each in work.items():
        promised.update({key: n * (each.count - unplaced.get(name, 0)) for key, n in _one_copy(each).items()})
    assert placed == promised, "places part of a gang, or other work than it says"
    _check_spreads(plan, work, unplaced)
    return sum(_one_copy(work[name]).total() * count for name, count in unplaced.items())


def _one_copy(work):
    return Counter((work.name, each) for each in (work.bundles if isinstance(work, Gang) else [work.resources]))


def _check_node(node, held, work):
    assert node.state in ("ready", "starting")
    assert not Resources.total((shape, count) for (_, shape), count in held.items()) - node.available, "overfull"
    gpus = [shape[GPU] for (_, shape), count in held.items() if GPU in shape for _ in range(count)]
    assert gpus_fit(gpus, node.whole_gpus_free), "splits a GPU fraction across devices"
    for name in {name for name, _ in held}:
        each = work[name]
        assert any(selector.matches(node.labels) for need, _ in each.members for selector in need.selectors)
        if isinstance(each, Gang) and each.strategy is Strategy.STRICT_PACK:
            copies = {held[key] / count for key, count in _one_copy(each).items()}
            assert len(copies) == 1 and copies.pop().is_integer(), "splits a strict pack"


def _check_spreads(plan, work, unplaced):
    for placement in plan["placements"]:
        bundles = Counter()
        for hold in placement["holds"]:
            bundles[hold["name"]] += hold["count"]
        for name, count in bundles.items():
            if getattr(work[name], "strategy", None) is Strategy.STRICT_SPREAD:
                assert count <= work[name].count - unplaced.get(name, 0), "crowds a strict spread"


def _check_limits(snapshot, types, launch):
    if not launch:
        return
    fleet = Counter(launch)
    for node in snapshot.workers:
        fleet[node.type] += node.count
    for name, count in launch.items():
        assert types[name].max_workers is None or fleet[name] <= types[name].max_workers, "over a type's cap"
        assert count % types[name].step == 0, "launches part of a step"
    assert snapshot.max_workers is None or fleet.total() <= snapshot.max_workers, "over the worker cap"
    if snapshot.max_usd_per_hour is not None:
        assert sum(types[name].price * n for name, n in fleet.items()) <= snapshot.max_usd_per_hour + 1e-6, (
            "over budget"
        )


def gpus_fit(requests, devices):
    """Whether the amounts can share so many whole devices with no fraction split between two."""
    spare = devices - sum(amount // UNIT for amount in requests)
    fractions = sorted((amount for amount in requests if amount < UNIT), reverse=True)

    @cache
    def fit(done, free):
        if done == len(fractions):
            return True
        if sum(fractions[done:]) > sum(room for room in free if room >= fractions[-1]):
            return False
        choices = (free.index(room) for room in sorted(set(free)) if room >= fractions[done])
        return any(
            fit(done + 1, tuple(sorted((*free[:n], free[n] - fractions[done], *free[n + 1 :])))) for n in choices
        )

    return spare >= 0 and fit(0, (UNIT,) * spare)
