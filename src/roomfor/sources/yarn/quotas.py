"""The limits that YARN holds a request to before it looks at any node."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from roomfor.model.queues import Quota
from roomfor.model.resources import MEMORY, NOTHING, UNIT, Amounts, Limits, Resources
from roomfor.sources.yarn.applications import Application
from roomfor.sources.yarn.replies import UNBOUNDED, Size, UserInfo, by_partition, limits, resources
from roomfor.sources.yarn.tree import Allotment, Branch, Tree

APPLICATIONS = "applications"
ONE_APPLICATION = Resources({APPLICATIONS: UNIT})

_USER_AT_LIMIT = re.compile(r'The user "[^"]*" has reached the maximum limit of runnable')
_SETTINGS = {  # the capacity scheduler's property, and the fair scheduler's element
    "queue_maximum": ("maximum-capacity", "maxResources"),
    "container_maximum": ("maximum-allocation", "maxContainerAllocation"),
    "am_limit": ("maximum-am-resource-percent", "maxAMShare"),
    "application_limit": ("max-parallel-apps", "maxRunningApps"),
    "user_limit": ("user-limit-factor and minimum-user-limit-percent", None),
    "queue_state": ("state", None),
}


class Quotas:
    """Each is made when it first binds something."""

    def __init__(self, tree: Tree, applications: Sequence[Application], ignored: Sequence[str]) -> None:
        self.made: dict[str, Quota] = {}
        self._tree, self._ignored = tree, ignored
        self._of_tasks: dict[tuple[str, str, str | None], tuple[str, ...]] = {}
        self._users = {(b.name, user.username): user for b in tree.branches.values() for user in b.info.user_list}
        admitted = [each for each in applications if not _is_parked(each)]
        self._admitted = Counter(branch.name for each in admitted for branch in each.branch.lineage())
        self._admitted_of = Counter(each.info.user for each in admitted)

    def of_newcomer(self, branch: Branch, partition: str) -> tuple[str, ...]:
        """For a user who holds nothing in the queue yet."""
        state = branch.info.state or branch.info.qstate or "RUNNING"
        name = f"what {branch.name} admits while {state.lower()}"
        stopped = self._make(name, Limits({MEMORY: 0}), NOTHING, "queue_state", branch) if state != "RUNNING" else ()
        return (*self.of_container(branch, partition, None), *stopped)

    def of_container(self, branch: Branch, partition: str, user: str | None) -> tuple[str, ...]:
        if (key := (branch.name, partition, user)) not in self._of_tasks:
            maxima = [name for each in branch.lineage() for name in self._maximum(each, partition)]
            self._of_tasks[key] = (*self.of_one_container(branch), *maxima, *self._user_limit(branch, partition, user))
        return self._of_tasks[key]

    def of_one_container(self, branch: Branch) -> tuple[str, ...]:
        info = branch.info
        most = limits(info.maximum_allocation or info.max_container_allocation or Size(info.max_queue_memory_capacity))
        return self._make(f"the container maximum of {branch.name}", most, NOTHING, "container_maximum", branch)

    def of_master(self, application: Application, partition: str) -> Iterator[str]:
        branch, user = application.branch, application.info.user
        # The capacity scheduler counts a master from when it activates the application.
        if "Application is Activated" in application.diagnostics:
            return
        allotment = branch.allotments.get(partition, Allotment())
        limit = resources(allotment.am_limit) or application.diagnosed("Queue Resource Limit for AM")
        used = allotment.am_used or application.diagnosed("Queue AM Resource Usage")
        # It also lets the first master in, whatever its size.
        if not limit or not (used or self._tree.kind == "fair"):
            return
        place = _place(branch, partition)
        yield from self._make(f"the application-master limit of {place}", limit, used, "am_limit", branch, partition)
        if info := self._users.get((branch.name, user or "")):
            use = by_partition(info.resources).get(partition)
            own_limit, own = resources(allotment.user_am_limit), resources(use.am_used if use else info.am_used)
            if limit - own_limit:
                name = f"the application-master limit of user {user} in {place}"
                yield from self._make(name, own_limit, own, "am_limit", branch, partition)

    def of_application(self, application: Application) -> Iterator[str]:
        """Limits on how many applications run at once. They count `ONE_APPLICATION`."""
        if not _is_parked(application):
            return
        for branch in application.branch.lineage():
            most, running = min(branch.info.max_apps, branch.info.max_parallel_apps), self._admitted[branch.name]
            if running >= most and most < UNBOUNDED:
                name, limit = f"the application limit of {branch.name}", Limits({APPLICATIONS: max(most, 0) * UNIT})
                yield from self._make(name, limit, ONE_APPLICATION * running, "application_limit", branch)
        if _USER_AT_LIMIT.search(application.diagnostics):
            used = ONE_APPLICATION * self._admitted_of[application.info.user]
            name = f"the application limit of user {application.info.user}"
            yield from self._make(name, Limits({APPLICATIONS: used.of(APPLICATIONS)}), used, "application_limit", None)

    def _maximum(self, branch: Branch, partition: str) -> tuple[str, ...]:
        allotment = branch.allotments.get(partition)
        if allotment is None or allotment.maximum is None or branch.parent is None:
            return ()
        limit = self._tighter(allotment.maximum, branch.parent, partition)
        name = f"the maximum of {_place(branch, partition)}"
        return self._make(name, limit, allotment.used, "queue_maximum", branch, partition)

    def _user_limit(self, branch: Branch, partition: str, user: str | None) -> tuple[str, ...]:
        allotment, factor = branch.allotments.get(partition, Allotment()), branch.info.user_limit_factor
        limit, used = Limits(), NOTHING
        if Resources(allotment.guarantee) and allotment.guarantee and 0 < factor < UNBOUNDED:
            limit = Limits({name: int(amount * factor) for name, amount in allotment.guarantee.items()})
        if info := self._users.get((branch.name, user or "")):
            use = by_partition(info.resources).get(partition)
            used = resources(use.used if use else None if partition else info.resources_used)
            if not partition and _reported_limit_binds(branch, info, used, bool(limit)):
                limit = limits(info.user_resource_limit)
        name = f"the user limit {f'of {user} ' if user else ''}in {_place(branch, partition)}"
        return self._make(name, self._tighter(limit, branch, partition), used, "user_limit", branch)

    def _tighter(self, limit: Limits, above: Branch, partition: str) -> Limits:
        """A limit that equals the one above it, or all the nodes, is reached with them, and is not the cause."""
        bounds: list[Amounts] = [self._tree.totals.get(partition, NOTHING)]
        bounds += [
            each.allotments[partition].maximum or NOTHING for each in above.lineage() if partition in each.allotments
        ]
        return Limits(
            {name: most for name, most in limit.items() if not any(0 < bound.of(name) <= most for bound in bounds)}
        )

    def _make(
        self, name: str, limit: Amounts, used: Resources, kind: str, branch: Branch | None, partition: str = ""
    ) -> tuple[str, ...]:
        counted = Limits({key: most for key, most in limit.items() if key not in self._ignored})
        if not counted:
            return ()
        per_request, overshoots = kind == "container_maximum", kind == "user_limit"
        self.made.setdefault(
            name, Quota(name, counted, kind, used, per_request, self._setting(kind, branch, partition), overshoots)
        )
        return (name,)

    def _setting(self, kind: str, branch: Branch | None, partition: str) -> str:
        property_name, element = _SETTINGS[kind]
        if partition and branch:
            # A queue that has been given no capacity on a partition reports a maximum of zero there.
            is_unset = kind == "queue_maximum" and branch.allotments[partition].closed
            property_name = f"accessible-node-labels.{partition}.{'capacity' if is_unset else property_name}"
        if self._tree.kind == "fifo":
            return "yarn.scheduler.maximum-allocation-mb"
        if self._tree.kind == "fair" or branch is None:
            where = f"{element} in the fair scheduler's allocation file"
        else:
            where = f"yarn.scheduler.capacity.{branch.name}.{property_name}"
        return f"{where}, else the cluster's maximum-allocation" if kind == "container_maximum" else where


def _place(branch: Branch, partition: str) -> str:
    return f"{branch.name} on partition {partition}" if partition else branch.name


def _is_parked(application: Application) -> bool:
    """It may be past a limit on applications. The fair scheduler says so, and the capacity scheduler says nothing."""
    said = application.diagnostics
    return application.needs_master and (not said or "limit of runnable applications" in said)


def _reported_limit_binds(branch: Branch, user: UserInfo, used: Resources, has_ceiling: bool) -> bool:
    """For a lone user it is only a step ahead of their use, and grows up to the factor times the guarantee.

    The reply has one figure, for whichever partition was scheduled last.
    """
    limit = resources(user.user_resource_limit)
    if not limit or any(key and resources(use.pending) for key, use in by_partition(branch.info.resources).items()):
        return False
    reached = used.of(MEMORY) >= limit.of(MEMORY) or any(used.of(name) > most for name, most in limit.items())
    shared = branch.info.user_limit < 100 and len(branch.info.user_list) > 1
    return reached or shared or not (has_ceiling or branch.info.user_limit_factor < 0)
