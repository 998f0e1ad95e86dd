import random

import numpy as np
import pytest

from roomfor.core.placement import gangs
from roomfor.core.placement import room as room_module
from roomfor.core.placement.room import Room
from roomfor.core.plan.solver.problem import copies_on_new_nodes
from roomfor.model.nodes import Node
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import Resources
from roomfor.model.work import Gang, Need, Strategy
from tests.support import snapshot


def need(**amounts):
    return Need(Resources.parse(amounts))


def room(nodes, **options):
    return Room.of(snapshot(f"nodes: {nodes}").nodes, **options)


def gang(strategy, *bundles):
    return Gang("g", tuple(map(Resources.parse, bundles)), Strategy(strategy))


def test_two_half_free_gpus_cannot_take_a_larger_fraction():
    halves = room("[{resources: {GPU: 2}, available: {GPU: 1}, gpu_free: [0.5, 0.5]}]")
    assert [halves.copies(need(GPU=share))[0] for share in (0.8, 1, 0.5, 0.2)] == [0, 0, 2, 4]


def test_a_fraction_goes_to_the_fullest_device():
    two = room("[{resources: {GPU: 2}}]")
    assert [two.take(need(GPU=share), 1) for share in (0.3, 0.6, 1, 0.2)] == [1, 1, 1, 0]


def test_a_billion_copies_on_a_billion_nodes_stay_three_rows():
    many = room(f"[{{resources: {{CPU: 7, memory: 1Pi}}, count: {MAX_COUNT}}}]")
    assert many.take(need(CPU=1, memory=1), MAX_COUNT, tag="t") == MAX_COUNT
    assert [(load.nodes, load.holds) for load in many.loads()] == [
        (MAX_COUNT // 7, (("t", 7),)),
        (1, (("t", MAX_COUNT % 7),)),
    ]


def test_a_fork_leaves_the_room_as_it_was():
    original = room("[{resources: {CPU: 2, GPU: 1}, count: 2}]")
    original.copies(need(CPU=1, GPU=0.5))
    assert original.fork().take(need(CPU=1, GPU=0.5), 3) == 3
    assert original.take(need(CPU=2, GPU=1), 9) == 2


def test_the_preferred_selector_fills_before_its_fallback():
    text = "demands: [{resources: {CPU: 1}, selector: {zone: b}, fallbacks: [{zone: a}]}]"
    zones = room(
        "[{name: a, resources: {CPU: 4}, labels: {zone: a}}, {name: b, resources: {CPU: 2}, labels: {zone: b}}]"
    )
    zones.take(snapshot(text).demands[0].need, 3, tag="t")
    assert {load.entry.name: load.holds[0][1] for load in zones.loads()} == {"b": 2, "a": 1}


def test_a_group_of_nodes_behaves_as_its_nodes_one_by_one():
    for seed in range(100):
        rng = random.Random(seed)
        size, count = Resources.parse({"CPU": rng.randint(1, 9), "GPU": rng.randint(0, 3)}), rng.randint(1, 5)
        grouped, single = Room.of([Node("n", size, size, count=count)]), Room.of([Node("n", size, size)] * count)
        first, later = (need(CPU=rng.choice((0.5, 1, 3)), GPU=rng.choice((0, 0.3, 0.6, 1, 2))) for _ in range(2))
        for each, wanted in ((first, rng.randint(1, 9)), (later, 99)):
            assert grouped.take(each, wanted) == single.take(each, wanted), seed


def _after_random_placements(seed):
    rng = random.Random(seed)
    sizes = (Resources.parse({"CPU": rng.randint(1, 9), "GPU": rng.randint(0, 3)}) for _ in range(4))
    nodes = [Node(f"n{number}", size, size, count=rng.randint(1, 3)) for number, size in enumerate(sizes)]
    needs = [need(CPU=rng.choice((0.5, 1, 3)), GPU=rng.choice((0, 0.3, 0.6, 1, 2))) for _ in range(3)]
    used, rank = Room.of(nodes), np.array(rng.sample(range(4), 4))
    for tag in range(5):
        each, wanted = rng.choice(needs), rng.randint(1, 9)
        before, untouched = used.places(each), used.fork()
        placed = used.take(each, wanted, tag, rank)
        assert (placed, used.places(each), untouched.places(each)) == (min(wanted, before), before - placed, before)
    return used.loads(), [used.copies(each).tolist() for each in needs]


def test_copies_land_in_the_same_places_whether_put_in_turn_or_all_at_once(monkeypatch):
    in_turn = [_after_random_placements(seed) for seed in range(200)]
    monkeypatch.setattr(room_module, "_FEW_COPIES", 0)
    assert [_after_random_placements(seed) for seed in range(200)] == in_turn


def test_the_planners_matrix_agrees_with_the_fit_rule():
    sizes = [Resources.parse({"GPU": gpus, "CPU": cpus}) for gpus in (0, 1, 1.5, 4) for cpus in (1, 8)]
    needs = [need(GPU=gpus, CPU=cpus) for gpus in (0, 0.3, 0.6, 1, 2) for cpus in (0, 0.5, 3)]
    needs.append(gangs.as_one(gang("STRICT_PACK", *[{"GPU": 0.6}] * 3)))

    def matrix(rows):
        return np.array([[each.of("GPU"), each.of("CPU")] for each in rows])

    pieces = np.array([each.gpu_pieces[0] for each in needs])
    copies = copies_on_new_nodes(matrix(each.resources for each in needs), pieces, matrix(sizes))
    empty = Room.of([Node("n", size, size) for size in sizes])
    assert copies.tolist() == [empty.copies(each).tolist() for each in needs]


@pytest.mark.parametrize(
    ("nodes", "work", "copies"),
    [
        ("[{resources: {CPU: 8}, count: 2}]", gang("STRICT_SPREAD", *[{"CPU": 1}] * 3), 0),
        ("[{resources: {CPU: 8}, count: 3}]", gang("STRICT_SPREAD", *[{"CPU": 1}] * 3), 8),
        ("[{resources: {CPU: 8}, count: 2}]", gang("SPREAD", *[{"CPU": 1}] * 3), 5),
        ("[{resources: {CPU: 8}, count: 2}]", gang("STRICT_PACK", *[{"CPU": 1}] * 3), 4),
        ("[{resources: {GPU: 2}}]", gang("STRICT_PACK", *[{"GPU": 0.6}] * 3), 0),
        ("[{resources: {GPU: 2}}]", gang("STRICT_PACK", *[{"GPU": 0.6}, {"GPU": 0.4}] * 2), 1),
        ("[{resources: {CPU: 6}}, {resources: {CPU: 4}}]", gang("PACK", {"CPU": 4}, {"CPU": 3}, {"CPU": 3}), 1),
    ],
)
def test_a_gang_is_placed_whole_or_not_at_all(nodes, work, copies):
    assert gangs.place(room(nodes), work, 99)[1] == copies
