"""Applications: what each runs and holds, and what it has asked for."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from roomfor.model.facts import Fact
from roomfor.model.holders import Holder, Job
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import NOTHING, Resources
from roomfor.sources.yarn.replies import AppInfo, ContainerInfo, Size, amounts, by_partition, items, resources
from roomfor.sources.yarn.tree import Branch

UNFINISHED = ("NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING")

_CONTAINER = re.compile(r"container_(?:e\d+_)?(\d+_\d+)_(\d{1,6})_(\d+)")
_AMOUNT = re.compile(r"(?<![\w./-])([\w./-]++): ?(\d{1,18})")


class Ask(NamedTuple):
    resources: Resources
    partition: str
    unmodelled: tuple[Fact, ...] = ()


@dataclass(slots=True)
class Application:
    info: AppInfo
    branch: Branch
    asks: Counter[Ask]

    @classmethod
    def read(cls, info: AppInfo, branch: Branch) -> "Application":
        application = cls(info, branch, Counter())
        for request in items(info.resource_requests):
            # A request is listed again for each host and rack that it prefers. The one for `*` has the count.
            sizing = request.resource_sizing
            count = sizing.num_allocations if sizing else request.num_containers * (request.resource_name == "*")
            if count > 0:
                rules = [] if sizing or request.relax_locality else [Fact("locality")]
                rules += (
                    [Fact("placement_constraint", constraint=request.placement_constraint)]
                    if request.placement_constraint
                    else []
                )
                size = resources(sizing.resources if sizing else request.capability)
                application.asks[Ask(size, request.node_label_expression or "", tuple(rules))] += min(count, MAX_COUNT)
        if application.needs_master and not application.asks:
            application.asks[application._master_by_other_signs()] = 1
        return application

    @property
    def needs_master(self) -> bool:
        info = self.info
        return info.state != "RUNNING" and info.running_containers <= 0 and not info.unmanaged_application

    @property
    def diagnostics(self) -> str:
        return (self.info.diagnostics or "").strip()

    @property
    def age_seconds(self) -> float | None:
        return None if self.info.elapsed_time is None else min(max(self.info.elapsed_time, 0), 10**15) / 1000

    @property
    def used(self) -> Resources:
        info = self.info
        exact = Resources.total((resources(use.used), 1) for use in by_partition(info.resource_info).values())
        return exact or resources(Size(info.allocated_mb, info.allocated_v_cores, gpus=info.allocated_gpus))

    @property
    def job(self) -> Job:
        info = self.info
        containers = min(max(info.running_containers, 0), MAX_COUNT)
        tasks = containers if info.unmanaged_application else max(containers - 1, 0)
        return Job(
            info.id,
            None if info.name is None else str(info.name),
            "application",
            user=info.user,
            queue=self.branch.name,
            running=tasks,
            master_only=not tasks and (info.state == "RUNNING" if info.unmanaged_application else containers == 1),
            age_seconds=self.age_seconds,
        )

    def diagnosed(self, title: str) -> Resources:
        """An amount in the diagnostics, which read: TITLE = <memory:2048, vCores:1>."""
        found = re.search(f"{title} ?[=:] <([^<>]*)>", self.diagnostics)
        pairs = _AMOUNT.findall(found[1]) if found else []
        names = {"vCores": "vcores", "GPUs": "yarn.io/gpu"}
        return Resources(amounts((names.get(name, name), int(value)) for name, value in pairs))

    def _master_by_other_signs(self) -> Ask:
        """Before Hadoop 2.8, and in replies trimmed with deSelects, requests are not listed."""
        for partition, use in by_partition(self.info.resource_info).items():
            if size := resources(use.pending):
                return Ask(size, partition)
        size = self.diagnosed("AM Resource Request") or self.diagnosed("Resource request") or NOTHING
        return Ask(size, self.info.am_node_label_expression or "")


def attempt_id(info: AppInfo) -> str | None:
    found = _CONTAINER.search(info.am_container_logs or "")
    return f"appattempt_{found[1]}_{int(found[2]):06}" if found else None


def holders(containers: Iterable[ContainerInfo], jobs: Iterable[Job]) -> Iterator[Holder]:
    by_id = {job.id: job for job in jobs}
    equal = Counter[tuple[str, str, Resources, bool]]()
    for each in containers:
        if (found := _CONTAINER.fullmatch(each.container_id)) and each.container_state != "COMPLETE":
            entries = items(each.allocated_resources.entry) if each.allocated_resources else []
            size = Size(each.allocated_mb, each.allocated_v_cores).amounts() | amounts(
                (e.key, e.value) for e in entries
            )
            equal[f"application_{found[1]}", each.assigned_node_id, Resources(size), found[3].lstrip("0") == "1"] += 1
    for (key, node, held, is_master), count in equal.items():
        if job := by_id.get(key):
            yield Holder(
                key, node, held, "application master" if is_master else "container", count, job=key, queue=job.queue
            )
