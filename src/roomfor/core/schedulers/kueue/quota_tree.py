"""Quota that the queues of a cohort lend to each other, counted as Kueue counts it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from roomfor.model.queues import AdmittedJob, Flavor, Policy, Queue
from roomfor.model.resources import Amount, Limits

Key = tuple[str, str]  # a flavor and a resource
Usage = Mapping[Key, Amount]


def usage_of(job: AdmittedJob) -> dict[Key, Amount]:
    return {(flavor, name): amount for flavor, held in job.holds for name, amount in held.items()}


def summed(amounts: Iterable[tuple[Key, Amount]]) -> Limits:
    """By resource, over all flavors."""
    return Limits.total((Limits({resource: max(amount, 0)}), 1) for (_, resource), amount in amounts)


class Account:
    """A ClusterQueue or a cohort. What it does not keep for itself is pooled in its parent, and used from there."""

    def __init__(self, queue: Queue) -> None:
        self.queue, self.name, self.policy = queue, queue.name, queue.policy or Policy()
        self.parent: Account | None = None
        self.children: list[Account] = []
        self.jobs = [(job, usage_of(job)) for job in queue.admitted]
        self.nominal = self._by_key("nominal")
        self.borrowing_limit, self._lending_limit = self._by_key("borrowing_limit"), self._by_key("lending_limit")
        self.quota: defaultdict[Key, Amount] = defaultdict(int, self.nominal)  # with what its children pool in it
        self.used: defaultdict[Key, Amount] = defaultdict(int, self._by_key("used"))

    def lineage(self) -> Iterator["Account"]:
        account: Account | None = self
        while account is not None:
            yield account
            account = account.parent

    def subtree(self) -> list["Account"]:
        """Parents before their children."""
        accounts = [self]
        for account in accounts:
            accounts += account.children
        return accounts

    @cached_property
    def root(self) -> "Account":
        return list(self.lineage())[-1]

    @cached_property
    def height(self) -> int:
        return max((child.height + 1 for child in self.children), default=0)

    @cached_property
    def groups(self) -> dict[str, list[Flavor]]:
        """For each resource, the flavors that offer it."""
        flavors = self.queue.flavors
        return {
            name: [other for other in flavors if other.group == each.group] for each in flavors for name in each.nominal
        }

    def kept(self, key: Key) -> Amount:
        limit = self._lending_limit.get(key)
        return 0 if limit is None else max(self.quota[key] - limit, 0)

    def kept_unused(self, key: Key) -> Amount:
        return max(self.kept(key) - self.used[key], 0) if key in self._lending_limit else 0

    def available(self, key: Key) -> Amount:
        """What it could take now. Negative once a quota has been lowered below its use."""
        if self.parent is None:
            return self.quota[key] - self.used[key]
        available = self.kept_unused(key) + self.parent.available(key)
        limit = self.borrowing_limit.get(key)
        return available if limit is None else min(available, self.quota[key] + limit - self.used[key])

    def potential(self, key: Key) -> Amount:
        """What it could take if nothing ran."""
        if self.parent is None:
            return self.quota[key]
        potential = self.kept(key) + self.parent.potential(key)
        limit = self.borrowing_limit.get(key)
        return potential if limit is None else min(potential, self.quota[key] + limit)

    def borrowed(self, key: Key, more: Amount = 0) -> Amount:
        return max(self.used[key] + more - self.quota[key], 0)

    def lender(self, key: Key, amount: Amount) -> "Account | None":
        """Itself, or the nearest cohort above, whose own quota has room for the amount."""
        for account in self.lineage():
            if not account.borrowed(key, amount):
                return account
            amount -= account.kept_unused(key)
        return None

    def charge(self, usage: Usage, sign: int = 1) -> None:
        for key, amount in usage.items():
            change = amount * sign
            for account in self.lineage():
                kept, before = account.kept(key), account.used[key]
                account.used[key] = before + change
                change = max(before + change - kept, 0) - max(before - kept, 0)

    def _by_key(self, field: str) -> dict[Key, Amount]:
        return {
            (each.name, name): amount for each in self.queue.flavors for name, amount in getattr(each, field).items()
        }


def accounts_of(queues: Iterable[Queue]) -> dict[str, Account]:
    accounts = {queue.name: Account(queue) for queue in queues if queue.policy or queue.kind == "cohort"}
    for account in accounts.values():
        parent = accounts.get(account.queue.parent or "")
        if parent and account not in parent.lineage():  # a loop of cohorts is cut where it closes
            account.parent = parent
            parent.children.append(account)
    for root in [account for account in accounts.values() if account.parent is None]:
        for account in reversed(root.subtree()):
            for child in account.children:
                for key in {*child.quota, *child.used}:
                    account.quota[key] += child.quota[key] - child.kept(key)
                    account.used[key] += max(child.used[key] - child.kept(key), 0)
    return accounts
