"""`status` for a terminal, in the layout that users of `ray status` know."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime

from roomfor.model.resources import CPU, GPU, MEMORY, is_bytes
from roomfor.views import words
from roomfor.views.gpu_models import add_gpu_models
from roomfor.views.histograms import bars
from roomfor.views.machine.measured import measured_text
from roomfor.views.page import Page
from roomfor.views.status.answer import DemandAnswer, FailureAnswer, NodeAnswer, Status, StoppedAnswer, UseAnswer
from roomfor.views.status.node_pools import add_node_pools
from roomfor.views.why.text import reason_colour

_RULE = "-" * 63
_LINES_SHOWN = 20


def status_text(status: Status, verbose: bool = False) -> str:
    page = Page()
    when = f": {datetime.fromtimestamp(status.taken_at):%Y-%m-%d %H:%M:%S}" if status.taken_at else ""
    page.line(f"======== {status.source or 'Cluster status'}{when} ========", bold=True)
    _nodes(page, status, verbose)
    add_node_pools(page, status.node_pools or [])
    page.heading("Resources")
    page.line(_RULE)
    _section(page, "Total Usage:", [use_text(name, use) for name, use in status.usage.items()], "no usable nodes", True)
    if status.floor:
        floor = [f"{each.count:,} × {each.shape}: {each.reason}" for each in status.floor]
        _section(page, "From request_resources:", floor, "", verbose)
    page.line("Pending Demands:")
    for entry in status.demands[: None if verbose else _LINES_SHOWN]:
        page.line(_demand(entry), 1, colour=reason_colour(entry.reason))
    if not verbose and len(status.demands) > _LINES_SHOWN:
        page.line(f"(and {len(status.demands) - _LINES_SHOWN:,} more; -v lists all)", 1)
    page.line("(`roomfor why` has the numbers and remedies)" if status.demands else "(no resource demands)", 1)
    add_gpu_models(page, status.gpu_models)
    for name in (GPU, CPU, MEMORY) if verbose else (GPU,):
        if name in status.usage:
            page.heading(f"Nodes by free {'GPUs' if name == GPU else name}:")
            page.bars(bars(name, status.histograms[name]))
    if verbose:
        _node_table(page, status.nodes)
    page.warnings(status.warnings)
    return str(page)


def use_text(resource: str, use: UseAnswer) -> str:
    text = f"{fraction(resource, use.used, use.total)} {resource}"
    if use.reserved:
        used, reserved = (words.shown_amount(resource, number) for number in (use.reserved_used, use.reserved))
        text += f" ({used} used of {reserved} reserved)"
    return text


def fraction(resource: str, part: float, whole: float) -> str:
    """1/8, or 0.5/32 GiB."""
    if is_bytes(resource):
        return f"{words.number(part / 2**30, 2)}/{words.number(whole / 2**30, 2)} GiB"
    return f"{words.number(part)}/{words.number(whole)}"


def _nodes(page: Page, status: Status, verbose: bool) -> None:
    page.line(f"Node status{f' (scaled by {status.autoscaler})' if status.autoscaler else ''}", bold=True)
    page.line(_RULE)
    ready = [node for node in status.nodes if node.state == "ready"]
    _section(page, "Active:", _by_type(node for node in ready if node.idle_seconds is None), "no active nodes", verbose)
    _section(page, "Idle:", _by_type(node for node in ready if node.idle_seconds is not None), "no idle nodes", verbose)
    _section(page, "Pending:", _by_type(status.pending_nodes), "no pending nodes", verbose)
    if status.stopped_nodes:
        _section(page, "Stopped (their disks are still billed):", _stopped(status.stopped_nodes, verbose), "", verbose)
    if ailing := [node for node in status.nodes if node.state in ("draining", "unhealthy")]:
        lines = [f"{node.name} ({node.type}): {node.state}{f', {node.note}' if node.note else ''}" for node in ailing]
        _section(page, "Out of service:", lines, "", verbose)
    _section(page, "Recent failures:", list(map(_failure, status.failures)), "no failures", verbose)


def _by_type(nodes: Iterable[NodeAnswer]) -> list[str]:
    counts = Counter[str]()
    for node in nodes:
        counts[f"{node.type}: {node.note}" if node.note and node.state == "starting" else node.type] += node.count
    return [f"{count:,} {name}" for name, count in sorted(counts.items())]


def _stopped(machines: Iterable[StoppedAnswer], verbose: bool) -> list[str]:
    groups: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for machine in machines:
        groups[machine.type, machine.restartable].append(machine.name)
    lines = []
    for (type_name, restartable), names in sorted(groups.items()):
        fate = "started again when needed" if restartable else "not to be started again"
        lines.append(f"{len(names):,} {type_name}, {fate}: {words.listed(names, most=len(names) if verbose else 4)}")
    return lines


def _failure(failure: FailureAnswer) -> str:
    when = "" if failure.age_seconds is None else f", {words.duration(failure.age_seconds)} ago"
    return f"{failure.node or failure.count} ({failure.type}{when}): {failure.reason}"


def _demand(entry: DemandAnswer) -> str:
    doubt = f" (in doubt, since roomfor does not model {words.listed(entry.unmodelled)})" if entry.unmodelled else ""
    inside = " in a placement group" if entry.group else ""
    return f"{entry.count:,} × {entry.shape} ({entry.name}{inside}): {entry.reason}{doubt}"


def _section(page: Page, title: str, lines: list[str], empty: str, verbose: bool) -> None:
    page.line(title)
    for line in (lines if verbose else lines[:_LINES_SHOWN]) or [f"({empty})"]:
        page.line(line, 1)
    if not verbose and len(lines) > _LINES_SHOWN:
        page.line(f"(and {len(lines) - _LINES_SHOWN:,} more; -v lists all)", 1)


def _node_table(page: Page, nodes: list[NodeAnswer]) -> None:
    page.heading("Nodes (reserved/total, and measured use/limit):")
    columns = [name for name in (CPU, GPU, MEMORY) if any(name in node.resources for node in nodes)]

    def taken(node: NodeAnswer, name: str) -> str:
        total = node.resources.get(name)
        return fraction(name, total - node.available[name], total) if total else "-"

    rows = [
        [
            node.name + (f" ×{node.count}" if node.count > 1 else ""),
            node.type,
            node.state if node.idle_seconds is None else f"idle {words.duration(node.idle_seconds)}",
            *(taken(node, name) for name in columns),
            measured_text(node.measured),
            ", ".join(
                [f"at {node.address}"] * bool(node.address and node.address not in node.name)
                + [f"{taken(node, name)} {name}" for name in node.resources if name not in columns]
                + [f"{key}={value}" for key, value in node.labels.items() if value != node.id and "/" not in key]
                + [f"taint {taint}" for taint in node.taints or ()]
            ),
        ]
        for node in nodes
    ]
    page.table(rows, header=["NODE", "TYPE", "STATE", *columns, "MEASURED", "OTHER"], right=range(3, 3 + len(columns)))
