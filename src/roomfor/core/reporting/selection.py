"""Narrowing a snapshot's work to that of one user or one queue."""

from roomfor.core.admission.queues import DEFAULT_QUEUE, all_queues, find_queue, lineage
from roomfor.model.snapshot import Snapshot


class Selection:
    """A queue includes those below it. With neither a user nor a queue, everything is selected."""

    def __init__(self, snapshot: Snapshot, user: str | None = None, queue: str | None = None) -> None:
        self.snapshot, self.user = snapshot, user or None
        self.jobs = {job.id: job for job in snapshot.jobs}
        self.queue: str | None = None
        self._queues: set[str] = set()
        if queue:
            known = all_queues(snapshot)
            self.queue = find_queue(queue, known.values()).name
            above = {name: [each.name for each in lineage(known[name], known)] for name in known}
            self._queues = {name for name in known if self.queue in above[name]}

    @property
    def narrows(self) -> bool:
        return bool(self.user or self.queue)

    @property
    def users(self) -> list[str]:
        return sorted({job.user for job in self.jobs.values() if job.user})

    def has(self, job_id: str | None, queue: str | None = None) -> bool:
        job = self.jobs.get(job_id or "")
        if self.user and (job is None or job.user != self.user):
            return False
        queues = (queue or (job and job.queue) or DEFAULT_QUEUE, *(job.other_queues if job else ()))
        return not self.queue or not self._queues.isdisjoint(queues)

    def work(self) -> frozenset[int]:
        """Positions in Snapshot.work."""
        return frozenset(index for index, each in enumerate(self.snapshot.work) if self.has(each.job, each.queue))
