"""The fewest holders to stop, against trying every set."""

import random
from collections import Counter
from itertools import combinations

from roomfor.core.decide import decide
from roomfor.core.explain.changes import End, FreeUp
from roomfor.model.holders import Holder
from roomfor.model.nodes import Node
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand
from tests.support import snapshot

SIZE = Resources.parse({"CPU": 40, "disk": 40})


def total(holders):
    return Resources.total((each.resources, 1) for each in holders)


def one_by_one(holders):
    return [each for each in holders for _ in range(each.count)]


def fewest_by_brute_force(node, holders, need):
    singly = one_by_one(each for each in holders if each.node == node.name)
    sets = (chosen for size in range(len(singly) + 1) for chosen in combinations(singly, size))
    return next(len(chosen) for chosen in sets if not need - node.available - total(chosen))


def test_the_remedy_stops_as_few_as_any_set_on_any_node_would():
    sizes = Counter()
    for seed in range(150):
        rng, nodes, holders = random.Random(seed), [], []
        for name in "abc":
            amounts = (Resources.parse({"CPU": rng.randint(0, 8), "disk": rng.randint(1, 8)}) for _ in range(4))
            held = [Holder(f"{name}{at}", name, each, count=1 + (at == 0)) for at, each in enumerate(amounts)]
            nodes.append(Node(name, SIZE, SIZE - total(one_by_one(held))))
            holders += held
        need = Resources.parse({"CPU": rng.randint(25, 38), "disk": rng.randint(25, 38)})
        if not (fewest := min(fewest_by_brute_force(node, holders, need) for node in nodes)):
            continue
        cluster = Snapshot(nodes=tuple(nodes), holders=tuple(holders), demands=(Demand("d", need),))
        (verdict,) = decide(cluster, "fast").verdicts
        (ending,) = (each.change for each in verdict.remedies if isinstance(each.change, End))
        (node,) = (each for each in nodes if {each.name} == {holder.node for holder in ending.holders})
        stopped = one_by_one(ending.holders)
        assert (len(stopped), need - node.available - total(stopped)) == (fewest, Resources()), seed
        sizes[fewest] += 1
    assert sizes.keys() >= {1, 2, 3, 4}


def test_thousands_of_equal_holders_are_counted_exactly_and_a_billion_are_no_remedy():
    def remedies(held, count, need):
        text = f"""
            nodes: [{{name: n, resources: {{CPU: 8, memory: 1G}}, available: {{}}}}]
            holders: [{{name: h, node: n, resources: {held}, count: {count}}}]
            demands: [{{resources: {need}}}]"""
        return [each.change for each in decide(snapshot(text), "fast").verdicts[0].remedies]

    assert [each.count for each in remedies("{CPU: 0.001}", 8000, "{CPU: 6.5}")[0].holders] == [6500]
    assert remedies("{memory: 1}", 10**9, "{memory: 500M}")[0] == FreeUp("n", Resources.parse({"memory": "500M"}))
