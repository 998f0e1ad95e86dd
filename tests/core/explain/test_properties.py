from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from roomfor.core.decide import decide
from roomfor.core.explain import changes
from roomfor.core.explain.remedies import edit
from roomfor.core.reporting.room_for import room_for
from roomfor.documents import Document
from roomfor.model.constraints import Labels, Selector, Taint
from roomfor.model.holders import Holder, Reservation, Slot
from roomfor.model.nodes import Node, NodeState, NodeType
from roomfor.model.queues import Quota
from roomfor.model.reasons import Group
from roomfor.model.resources import Limits, Resources
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Demand, Gang, Strategy
from roomfor.sources import snapshot_file
from roomfor.views.status.answer import status_answer
from roomfor.views.status.text import status_text
from roomfor.views.why.answer import why_answer
from roomfor.views.why.text import why_text

pick = st.sampled_from


def explain(snapshot):
    return decide(snapshot, "fast").verdicts


def amounts(**choices):
    return st.fixed_dictionaries({name: pick(values) for name, values in choices.items()}).map(Resources.parse)


sizes = amounts(CPU=[2, 4, 8], GPU=[0, 2, 4], disk=[0, 2])
requests = amounts(CPU=[1, 1, 2, 4, 9], GPU=[0, 0, 0.5, 1, 2, 4], disk=[0, 0, 0, 1], Disk=[0] * 7 + [1])
labels = pick([Labels({"zone": zone}) for zone in "ab"])
selectors = pick([Selector.parse(each) for each in ({}, {}, {}, {"zone": "a"}, {"zone": "!a"}, {"zone": "c"})])


@st.composite
def clusters(draw, entries=1):
    nodes, holders, reservations = [], [], []
    for name in map("n{}".format, range(draw(st.integers(0, 4)))):
        free = size = draw(sizes)
        for index, held in enumerate(draw(st.lists(amounts(CPU=[1, 2], GPU=[0, 1, 2]), max_size=4))):
            if not held - free:
                free -= held
                if draw(st.integers(0, 4)):
                    holders.append(Holder(f"{name}-{index}", name, held))
                else:
                    reservations.append(Reservation(f"{name}-{index}", (Slot(name, held, held),)))
        state = draw(pick([NodeState.READY] * 5 + [NodeState.DRAINING]))
        taints = draw(pick([(), (), (), (Taint("team"),)]))
        nodes.append(Node(name, size, free, state=state, labels=draw(labels), taints=taints))
    work = []
    for name in map("w{}".format, range(entries)):
        count, selector = draw(st.integers(1, 4)), draw(selectors)
        if draw(st.integers(0, 2)):
            work.append(Demand(name, draw(requests), count, selector, quotas=draw(pick([(), (), ("team",)]))))
        else:
            bundles = tuple(draw(st.lists(requests, min_size=1, max_size=3)))
            work.append(Gang(name, bundles, draw(pick(list(Strategy))), count, selector))
    types = [
        NodeType(f"t{n}", draw(sizes), draw(pick([None, 1.0, 2.0])), labels=draw(labels))
        for n in range(draw(pick([0, 0, 2])))
    ]
    return Snapshot(
        nodes=tuple(nodes),
        holders=tuple(holders),
        reservations=tuple(reservations),
        node_types=tuple(types),
        demands=tuple(each for each in work if isinstance(each, Demand)),
        gangs=tuple(each for each in work if isinstance(each, Gang)),
        quotas=(Quota("team", Limits.parse({"CPU": draw(pick([0, 3, 6]))})),),
    )


def applied(snapshot, work, change):
    freed = {node.name: Resources() for node in snapshot.nodes}
    match change:
        case changes.End(holders, reservations):
            for holder in holders:
                freed[holder.node] += holder.resources * holder.count
            for slot in (slot for each in reservations for slot in each.per_node):
                freed[slot.node] += slot.resources
        case changes.FreeUp(node, resources):
            freed[node] = resources
        case changes.AddNodes(node_type, count):
            return replace(snapshot, nodes=(*snapshot.nodes, node_type.new_nodes(count))), work
        case changes.Restore(mended):
            nodes = (replace(node, state=NodeState.READY) if node in mended else node for node in snapshot.nodes)
            return replace(snapshot, nodes=tuple(nodes)), work
        case changes.RaiseQuotas(((quota, more),)):
            raised = replace(snapshot.quotas[0], limit=Limits(Resources(quota.limit) + more))
            return replace(snapshot, quotas=(raised,)), work
    nodes = tuple(replace(node, available=node.available + freed[node.name]) for node in snapshot.nodes)
    return replace(snapshot, nodes=nodes), edit(work, change)


@settings(max_examples=400)
@given(clusters())
def test_every_remedy_applied_makes_the_work_fit(snapshot):
    verdicts = explain(snapshot)
    fitted = sum(verdict.count for verdict in verdicts if verdict.reason == "fits")
    for remedy in (remedy for verdict in verdicts for remedy in verdict.remedies):
        changed, work = applied(snapshot, snapshot.work[0], remedy.change)
        unedited = work == snapshot.work[0]
        assert room_for(changed.with_work([]), work).capacity.fits_now >= remedy.starts + fitted * unedited, remedy


@given(clusters())
def test_why_and_fit_agree(snapshot):
    fitted = sum(verdict.count for verdict in explain(snapshot) if verdict.reason == "fits")
    assert fitted == min(snapshot.work[0].count, room_for(snapshot.with_work([]), snapshot.work[0]).capacity.fits_now)


@given(clusters(entries=4))
def test_every_request_gets_one_reason_and_what_can_never_run_is_never_planned(snapshot):
    report = decide(snapshot, "fast")
    counts = Counter()
    for verdict in report.verdicts:
        counts[verdict.work] += verdict.count
    assert counts == {index: work.count for index, work in enumerate(snapshot.work)}
    planned = {hold.work for placement in report.plan.placements for hold in placement.holds}
    assert not planned & {verdict.work for verdict in report.verdicts if Group.NEVER in verdict.reason.groups}
    assert all(work.name in why_text(why_answer(report)) for work in snapshot.work)
    assert "Pending Demands" in status_text(status_answer(report), verbose=True)


@given(clusters(entries=2), st.booleans())
def test_a_saved_snapshot_reads_back_the_same(snapshot, as_yaml):
    text = snapshot_file.to_text(snapshot, as_yaml=as_yaml)
    assert snapshot_file.read(Document("saved", text.encode())) == snapshot
