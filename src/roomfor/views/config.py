"""`config check`: each node type, where its figures came from, and what is ignored."""

from collections.abc import Mapping

from roomfor.config import Config, WorkerType
from roomfor.views import words
from roomfor.views.answer import Answer, Numbers
from roomfor.views.page import Page


class CheckedType(Answer, frozen=True):
    name: str
    resources: Numbers
    min_workers: int
    max_workers: int | None
    price: float | None
    labels: dict[str, str]
    hosts: int  # how many come and go together
    origins: dict[str, str]  # by resource, and for "price"
    first_host: Numbers  # what one host of each group has besides


class ConfigAnswer(Answer, frozen=True):
    provider: str
    cluster_name: str
    max_workers: int | None
    max_usd_per_hour: float | None
    idle_timeout_minutes: float
    node_types: list[CheckedType]
    ignored: dict[str, str]
    warnings: list[str]
    prefer: str
    learns_idle_timeout: bool
    consolidate: bool
    disruption_budget: float
    waiting_usd_per_hour: float | None = None


def answer(config: Config) -> ConfigAnswer:
    policy = config.policy
    return ConfigAnswer(
        config.provider,
        config.cluster_name,
        policy.max_workers,
        policy.max_usd_per_hour,
        policy.idle_timeout_minutes,
        [_checked(each) for each in config.types.values()],
        dict(config.ignored),
        list(config.warnings),
        policy.prefer,
        policy.learns_idle_timeout,
        policy.consolidate,
        policy.disruption_budget,
        policy.waiting_usd_per_hour,
    )


def text(checked: ConfigAnswer) -> str:
    page = Page()
    page.heading(
        f"{checked.cluster_name} ({checked.provider}): {words.counted(len(checked.node_types), 'worker type')}"
    )
    timeout = words.duration(checked.idle_timeout_minutes * 60)
    limits = [
        f"Idle workers go after {f'a learnt time of at most {timeout}' if checked.learns_idle_timeout else timeout}"
    ]
    if checked.max_workers is not None:
        limits.append(f"at most {words.counted(checked.max_workers, 'worker')}")
    if checked.max_usd_per_hour is not None:
        limits.append(f"at most {words.price(checked.max_usd_per_hour)}")
    page.line(f"{'; '.join(limits)}.", 1)
    if checked.prefer == "speed":
        page.line("Speed is preferred to cost, so spare room is kept.", 1)
    if checked.waiting_usd_per_hour:
        worth = words.price(checked.waiting_usd_per_hour)
        page.line(f"Spare workers are bought and kept while the waits that they save, at {worth}, outweigh them.", 1)
    if checked.consolidate:
        page.line(
            f"Busy workers may be closed to save money, {checked.disruption_budget * 100:g}% of them at a time.", 1
        )
    if not checked.learns_idle_timeout:
        page.line("To have the idle time learnt from the work, add the setting `idle_timeout: auto`.", 1)
    for each in checked.node_types:
        most = "any number of" if each.max_workers is None else f"{each.max_workers:,}"
        groups = f", in groups of {each.hosts}" if each.hosts > 1 else ""
        page.heading(f"{each.name}: {each.min_workers:,} to {most} workers{groups}")
        rows = [(name, words.shown_amount(name, n), each.origins[name]) for name, n in each.resources.items()]
        for name, n in each.first_host.items():
            rows.append((name, words.shown_amount(name, n), f"{each.origins[name]}; on one host of each group"))
        unpriced = ("price", "none", "ranked by size")
        rows.append(unpriced if each.price is None else ("price", words.price(each.price), each.origins["price"]))
        page.table(rows, header=("Figure", "Amount", "From"), right=(1,))
        page.line(f"Labels: {_pairs(each.labels)}", 1)
    if checked.ignored:
        page.heading("Ignored:")
        page.table(checked.ignored.items())
    page.warnings(checked.warnings)
    return str(page)


def _checked(worker: WorkerType) -> CheckedType:
    each = worker.offering.node_type
    return CheckedType(
        each.name,
        each.resources.numbers(),
        each.min_workers,
        each.max_workers,
        each.price,
        dict(each.labels),
        each.step,
        dict(worker.origins),
        each.first_host.numbers(),
    )


def _pairs(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(labels.items()))
