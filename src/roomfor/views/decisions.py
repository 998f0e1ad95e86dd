"""One line for each thing that the autoscaler did or saw."""

from roomfor.core.scaling.decisions import Decision
from roomfor.views.words import counted, duration, listed, price, printable

_LIMITS = {
    "max_workers": "the cluster is at max_workers",
    "type_max_workers": "{type} is at its max_workers",
    "max_usd_per_hour": "another node would pass max_usd_per_hour",
    "unavailable": "{type} is backed off",
    "avoided": "it did not start on the last {type} node bought for it",
    "paused": "an operator has paused launches",
}


def describe(decision: Decision) -> str:
    return printable(" ".join(_sentence(decision).split()))


def _sentence(decision: Decision) -> str:
    nodes = counted(decision.count, f"{decision.type} node")
    node = f"{listed(decision.nodes)} ({decision.type})"
    work = listed(f"{count:,} × {name}" for name, count in decision.work)
    span, reason = duration(decision.seconds or 0), (decision.reason or "").rstrip(".")
    retry = f" It is tried again in {span}." if decision.seconds else ""
    match decision.kind:
        case "launch":
            cost = "" if decision.usd_per_hour is None else f" ({price(decision.usd_per_hour)})"
            spare = f", with {decision.spare:,} to spare" if decision.spare else ""
            purpose = f"for {work}" if work else reason
            reuse = f", by starting {listed(decision.nodes)} again" if decision.nodes else ""
            if 0 < len(decision.nodes) < decision.count:
                reuse = f", {len(decision.nodes):,} of them{reuse.removeprefix(',')}"
            launching = _verb(decision, "launch", "Launching")
            return f"{launching} {nodes}{cost} {purpose}{_of_jobs(decision)}{spare}{reuse}."
        case "unconfirmed":
            return f"The launch of {nodes} is unconfirmed, and is repeated with the same token: {reason}."
        case "refused":
            return f"The launch of {nodes} was refused: {reason}.{retry}"
        case "joined":
            return f"{node} joined after {span}."
        case "adopted":
            return f"{_verb(decision, 'adopt', 'Adopted')} {nodes}: {listed(decision.nodes)}."
        case "drain":
            return f"{_verb(decision, 'drain', 'Draining')} {node}: idle for {span}, and not needed."
        case "drain_refused":
            return f"Keeping {node}: Ray refused the drain: {reason}."
        case "terminate" if decision.stopped:
            return f"{_verb(decision, 'stop', 'Stopping')} {node}: {reason}."
        case "terminate":
            return f"{_verb(decision, 'terminate', 'Terminating')} {node}: {reason}."
        case "removed":
            bill = "" if decision.usd is None else f", and cost ${decision.usd:,.2f}"
            life = "" if decision.seconds is None else f": it ran for {span}{bill}"
            return f"{'Stopped' if decision.stopped else 'Removed'} {node}{life}."
        case "close":
            return f"{_verb(decision, 'close', 'Closing')} {node} to new work: {reason}."
        case "consolidate":
            saving = price(decision.usd_per_hour or 0)
            return (
                f"{_verb(decision, 'close', 'Closing')} {node}: {work} can move to cheaper room, which saves {saving}."
            )
        case "move_failed":
            return f"The move of {node} failed: {reason}."
        case "standby" | "leading" | "control" | "config":
            return f"{reason}."
        case "failed":
            return f"{node} failed: {reason}.{retry and f' {decision.type} is tried again in {span}.'}"
        case "avoid":
            return f"{work} did not start on {node}, so no {decision.type} node is bought for it for {span}."
        case "hold":
            return f"Holding back {counted(decision.count, 'node')}: {work} may drain before they would have booted."
        case "blocked":
            return f"No node is launched for {work}: {_LIMITS[reason].format(type=decision.type)}."
        case "paused":
            return f"Problem: {reason}. Still trying."
        case "resumed":
            return "Working again."


def _of_jobs(decision: Decision) -> str:
    jobs = listed((f"{name} of {user}" if user else name for name, user in decision.jobs), most=3)
    return f" ({'job' if len(decision.jobs) == 1 else 'jobs'} {jobs})" if jobs else ""


def _verb(decision: Decision, plain: str, ongoing: str) -> str:
    return f"Would {plain}" if decision.dry_run else ongoing
