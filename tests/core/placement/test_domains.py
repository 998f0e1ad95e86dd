"""Domain rules, held against placing one copy at a time."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from roomfor.core.placement.room import Room
from roomfor.model.constraints import DomainRule, Labels
from roomfor.model.nodes import Node
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import Resources
from roomfor.model.work import Need

CORE = Resources.parse({"CPU": 1})


def nodes_in(*zones):
    """Each is a zone (None: no label), its nodes' free cores, and how many such nodes it has."""
    return [
        Node(f"n{at}", CORE * 4, CORE * cores, count=count, labels=Labels({"zone": zone} if zone else {}))
        for at, (zone, cores, count) in enumerate(zones)
    ]


def placed(nodes, rule, wanted=1000, empty=False):
    room, by_zone = Room.of(nodes, empty=empty), Counter()
    room.take(Need(CORE, rules=(rule,)), wanted, tag="work")
    for load in room.loads():
        by_zone[load.entry.labels.value("zone")] += load.nodes * sum(count for _, count in load.holds)
    return by_zone


clusters = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 4), st.integers(1, 3)), min_size=1, max_size=6)


def capacity(zones):
    return {name: sum(cores * count for zone, cores, count in zones if zone == name) for name, _, _ in zones}


@given(clusters, st.dictionaries(st.sampled_from("abc"), st.integers(0, 9)), st.integers(0, 9))
def test_a_domain_takes_its_room_or_its_capacity_whichever_is_less(zones, room, default):
    got = placed(nodes_in(*zones), DomainRule("rule", "zone", tuple(room.items()), default))
    assert got == Counter({zone: min(cores, room.get(zone, default)) for zone, cores in capacity(zones).items()})


@given(clusters, st.lists(st.integers(0, 5), min_size=3, max_size=3), st.integers(1, 3), st.integers(1, 40))
def test_a_spread_takes_as_many_as_the_scheduler_would_one_by_one(zones, present, skew, wanted):
    free = capacity(zones)
    counts = dict(zip(free, present, strict=False))
    room = tuple((zone, skew + min(counts.values()) - count) for zone, count in counts.items())
    expected = 0
    while open_zones := [zone for zone in free if free[zone] and counts[zone] + 1 - min(counts.values()) <= skew]:
        free[open_zones[0]] -= 1
        counts[open_zones[0]] += 1
        expected += 1
    assert placed(nodes_in(*zones), DomainRule("spread", "zone", room, levels=True), wanted).total() == min(
        expected, wanted
    )


def test_without_a_label_each_of_several_equal_nodes_is_a_domain():
    assert placed(nodes_in(("a", 4, 5), ("b", 4, 1)), DomainRule("port", room=(("n1", 0),), default=1)) == {"a": 5}


def test_nodes_that_lack_the_label_have_their_own_room():
    nodes = nodes_in(("a", 4, 1), (None, 4, 1))
    assert placed(nodes, DomainRule("repels", "zone", default=1, unlabelled=MAX_COUNT)) == {"a": 1, None: 4}
    assert placed(nodes, DomainRule("spread", "zone", default=1, unlabelled=0), empty=True) == {"a": 1}


def test_copies_that_gather_all_follow_the_first():
    nodes = nodes_in(("a", 0, 1), ("b", 1, 2), ("c", 4, 1), ("b", 3, 1))
    assert placed(nodes, DomainRule("attracts", "zone", default=MAX_COUNT, gathers=True)) == {"b": 5}


def test_only_a_lasting_rule_outlives_running_work():
    nodes, taken = nodes_in(("a", 0, 1)), (("a", 0),)
    assert placed(nodes, DomainRule("port", "zone", taken, 1), empty=True) == {"a": 1}
    assert not placed(nodes, DomainRule("affinity", "zone", taken, 1, lasting=True), empty=True)


def test_a_trial_on_a_fork_leaves_the_room_as_it_was():
    room, need = Room.of(nodes_in(("a", 4, 2))), Need(CORE, rules=(DomainRule("rule", "zone", default=3),))
    assert (room.take(need, 1), room.fork().take(need, 9), room.take(need, 9), room.take(need, 9)) == (1, 2, 2, 0)
