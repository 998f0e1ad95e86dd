import pytest
from hypothesis import given
from hypothesis import strategies as st

from roomfor.core.reporting.cost import fleet_price, hourly_cost, total
from roomfor.model.holders import Holder, Job
from roomfor.model.nodes import Node
from roomfor.model.resources import Resources
from roomfor.model.snapshot import Snapshot
from tests.support import snapshot

TYPES = "node_types: [{name: gpu, resources: {CPU: 16, GPU: 4}, price: 8}]\n"


def rows(text, by="job", figure="usd"):
    accounts = hourly_cost(snapshot(TYPES + text)).accounts
    found = {}
    for account, spend in accounts.items():
        if account.by in (by, "idle"):
            name = "idle" if account.by == "idle" else account.name
            found[name] = round(found.get(name, 0) + getattr(spend, figure), 6)
    return found


def holders(*held):
    return f"holders: [{', '.join(f'{{name: t, node: w, job: {job}, resources: {{{what}}}}}' for job, what in held)}]\n"


@pytest.mark.parametrize(
    ("node", "held", "expected"),
    [
        ("", [], {"idle": 8}),
        (", available: {CPU: 14, GPU: 2}", [("a", "CPU: 2, GPU: 2")], {"a": 4, "idle": 4}),
        (
            ", available: {CPU: 3}",
            [("a", "CPU: 1, GPU: 4"), ("b", "CPU: 12")],
            {"a": 4.571429, "b": 3.428571, "idle": 0},
        ),
        (", available: {CPU: 16, GPU: 1}", [("a", "GPU: 1")], {"a": 2, "(unknown)": 4, "idle": 2}),
        (", state: starting, available: {}", [], {"idle": 8}),
        (", count: 3", [("a", "GPU: 4"), ("b", "GPU: 4")], {"a": 8, "b": 8, "idle": 8}),
        (", price: 2", [("a", "GPU: 1")], {"a": 0.5, "idle": 1.5}),
    ],
    ids=["empty", "dominant share", "scaled down", "unlisted use", "booting", "counted", "bought cheaper"],
)
def test_a_holder_pays_its_dominant_share(node, held, expected):
    assert rows(f"nodes: [{{name: w, type: gpu{node}}}]\n" + holders(*held)) == expected


def test_a_reservation_pays_once_for_all_that_it_holds():
    text = """
nodes: [{name: w, type: gpu, available: {CPU: 16, GPU: 1}}]
reservations: [{id: g, job: a, slots: [{node: w, resources: {GPU: 3}, unused: {GPU: 2}}, {node: w, bundle: 0, resources: {GPU: 3}, unused: {GPU: 2}}]}]
holders: [{name: t, node: w, job: a, group: g, resources: {GPU: 1}}]
"""
    assert rows(text) == {"a": 6, "idle": 2}


def test_only_gpus_that_must_be_a_jobs_own_are_called_its_unused_ones():
    gpus = ", ".join(f"{{index: {index}, idle_seconds: {idle}}}" for index, idle in enumerate([0, 600, 600, 600]))
    text = f"nodes: [{{name: w, type: gpu, available: {{CPU: 16}}, measured: {{gpus: [{gpus}]}}}}]\n"
    text += holders(("a", "GPU: 3"), ("b", "GPU: 1"))
    assert rows(text, "type", "unused_gpu_hours")["gpu"] == 3
    assert rows(text, "job", "unused_gpu_hours") == {"a": 2, "b": 0, "idle": 0}


@pytest.mark.parametrize(
    ("text", "price"),
    [
        (TYPES, 0),
        (TYPES + "nodes: [{type: gpu, count: 2}, {type: gpu, head: true}]", 16),
        (TYPES + "nodes: [{type: old, id: x, resources: {CPU: 1}, retired: true, price: 3}]", 3),
        ("nodes: [{resources: {CPU: 1}, price: 3}]", 3),
        ("nodes: [{resources: {CPU: 1}}]", None),
        (
            "node_types: [{name: a, resources: {CPU: 1}, price: 1}, {name: b, resources: {CPU: 1}}]\nnodes: [{type: b}]",
            None,
        ),
    ],
)
def test_the_fleets_price_is_known_only_when_every_workers_is(text, price):
    assert fleet_price(snapshot(text)) == price


amounts = st.fixed_dictionaries({"CPU": st.integers(0, 8), "GPU": st.integers(0, 4)}).map(Resources.parse)


@given(
    st.lists(st.tuples(amounts, amounts, st.integers(0, 3), st.integers(0, 9)), max_size=3),
    st.lists(st.tuples(st.integers(0, 3), amounts, st.sampled_from(["a", "b", None]), st.integers(0, 3)), max_size=6),
)
def test_each_groupings_rows_and_idle_add_up_to_the_fleets_price(nodes, held):
    cluster = Snapshot(
        nodes=tuple(
            Node(str(n), whole, free.capped(whole), count=count, price=price)
            for n, (whole, free, count, price) in enumerate(nodes)
        ),
        holders=tuple(Holder("t", str(node), what, count=count, job=job) for node, what, job, count in held),
        jobs=(Job("a", user="ann", queue="q"),),
    )
    accounts = hourly_cost(cluster).accounts
    assert all(figure >= 0 for spend in accounts.values() for figure in spend)
    for by in ("job", "user", "queue", "type"):
        whole = total([spend for account, spend in accounts.items() if account.by in (by, "idle")])
        assert whole.usd == pytest.approx(sum(count * price for _, _, count, price in nodes))
