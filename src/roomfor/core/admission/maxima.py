"""A queue's `maximum` as a quota, unless the source has made quotas of it already."""

from collections import defaultdict

from msgspec.structs import replace

from roomfor.core.admission.queues import all_queues, lineage
from roomfor.model.queues import Queue, Quota
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Work


class Maxima:
    def __init__(self, snapshot: Snapshot) -> None:
        self.quotas: list[Quota] = []
        self._binding: defaultdict[str | None, list[str]] = defaultdict(list)
        bounded = {queue.name for queue in snapshot.queues if queue.maximum and not queue.maximum_in_quotas}
        if not bounded:
            return
        queues = all_queues(snapshot)
        for queue in queues.values():
            for above in (other for other in lineage(queue, queues) if other.name in bounded):
                self._binding[queue.name].append(_name(above))
        for queue in queues.values():
            if queue.name in bounded and queue.maximum is not None:
                self.quotas.append(Quota(_name(queue), queue.maximum, used=queue.used))
        stated = {quota.name for quota in snapshot.quotas}
        self.quotas = [quota for quota in self.quotas if quota.name not in stated]

    def bound(self, work: Work) -> Work:
        names = self._binding.get(work.queue)
        return replace(work, quotas=tuple(dict.fromkeys((*work.quotas, *names)))) if names else work


def _name(queue: Queue) -> str:
    return f"the maximum of {queue.name}"
