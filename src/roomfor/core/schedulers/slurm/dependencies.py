"""Following dependencies to the jobs that wait for no other."""

from collections.abc import Sequence

from roomfor.core.schedulers.slurm.cluster import array_of
from roomfor.model.slurm import Dependency, WaitingJob

_MOST_FOLLOWED = 5


class Dependencies:
    def __init__(self, waiting: Sequence[WaitingJob]) -> None:
        self._of_job = {array_of(job.id): job.dependencies for job in waiting if job.dependencies}
        self._roots: dict[str, tuple[Dependency, ...]] = {}

    def roots(self, job: WaitingJob) -> tuple[Dependency, ...]:
        pending, entered = [array_of(job.id)], set()
        while pending:  # depth first, without recursion, since a chain may be thousands of jobs long
            current = pending[-1]
            awaited = [array_of(each.job) for each in self._of_job.get(current, ()) if not each.failed]
            if current not in entered:
                entered.add(current)
                pending += [name for name in awaited if name not in entered and name not in self._roots]
                continue
            pending.pop()
            ends = (
                root
                for each in self._of_job.get(current, ())
                for root in (not each.failed and self._roots.get(array_of(each.job))) or (each,)
            )
            self._roots.setdefault(current, tuple(dict.fromkeys(ends))[:_MOST_FOLLOWED])
        return self._roots[array_of(job.id)]

    def all_awaited(self, job: WaitingJob) -> set[str]:
        """The jobs and arrays whose results it needs, at any remove."""
        found, pending = set[str](), list(job.dependencies)
        while pending:
            if (name := array_of(pending.pop().job)) not in found:
                found.add(name)
                pending += self._of_job.get(name, ())
        return found
