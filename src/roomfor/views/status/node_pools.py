"""A node autoscaler's pools, for `status`."""

from roomfor.model.node_pools import NODES, NewNode, NodePool
from roomfor.model.resources import UNIT, Limits
from roomfor.model.snapshot import Snapshot
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.page import Page


class NodePoolAnswer(Answer, frozen=True):
    name: str
    autoscaler: str
    state: str  # open, at_limit, backing_off, not_ready, static or deleted
    nodes: int
    limits: Numbers
    used: Numbers  # of each limited resource, by whole nodes
    coming: int  # nodes that are booting
    stuck: int
    note: str | None = None  # the cloud's refusal, or why it is not ready
    boot_seconds: tuple[float, float] | None = None


def node_pool_answers(snapshot: Snapshot) -> list[NodePoolAnswer]:
    if (autoscaling := snapshot.kubernetes.autoscaling) is None:
        return []
    asked_for = [new for new in autoscaling.new_nodes or () if not new.unavailable]
    return [_answer(pool, [new for new in asked_for if new.pool == pool.name]) for pool in autoscaling.pools]


def _answer(pool: NodePool, new_nodes: list[NewNode]) -> NodePoolAnswer:
    is_at_limit = any(pool.used.of(name) >= limit for name, limit in pool.limits.items() if limit or name == NODES)
    return NodePoolAnswer(
        pool.name,
        pool.autoscaler,
        pool.closed or ("backing_off" if pool.unavailable else "at_limit" if is_at_limit else "open"),
        pool.used.of(NODES) // UNIT,
        pool.limits.numbers(),
        Limits({name: pool.used.of(name) for name in pool.limits}).numbers(),
        sum(new.count for new in new_nodes if not new.stuck),
        sum(new.count for new in new_nodes if new.stuck),
        pool.unavailable or pool.note,
        pool.boot_seconds,
    )


def add_node_pools(page: Page, pools: list[NodePoolAnswer]) -> None:
    if not pools:
        return
    page.heading(f"Node pools ({words.listed(dict.fromkeys(pool.autoscaler for pool in pools))}):")
    rows = [
        [pool.name, pool.state, f"{pool.nodes:,}", f"{pool.coming:,}", f"{pool.stuck:,}", limits_text(pool)]
        for pool in pools
    ]
    page.table(rows, header=["POOL", "STATE", "NODES", "COMING", "STUCK", "USED OF LIMIT"], right=(2, 3, 4))
    for pool in pools:
        if pool.note:
            page.line(f'{pool.name}: "{pool.note}"', 1)


def limits_text(pool: NodePoolAnswer) -> str:
    parts = (
        f"{words.shown_amount(name, pool.used[name])} of {words.shown_amount(name, limit)} {name}"
        for name, limit in pool.limits.items()
    )
    return ", ".join(parts) or "no limit"
