"""Queues that cannot get their guarantee, and those that hold more than theirs."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from roomfor.core.admission.headroom import Headroom
from roomfor.core.admission.queues import parents_among
from roomfor.core.schedulers.kueue.admission import Lines
from roomfor.core.schedulers.kueue.flavor_assigner import Refusal
from roomfor.core.schedulers.kueue.quota_tree import Key, summed
from roomfor.model.queues import Queue
from roomfor.model.resources import GPU, NOTHING, Resources, display_order
from roomfor.model.snapshot import Snapshot

_BORROWERS_NAMED = 3


class Starvation(NamedTuple):
    short: Resources  # what the queue waits for and is guaranteed, but is not free for it
    borrowers: tuple[tuple[str, Resources], ...]  # those furthest over their guarantee, in the scarcest of that


class Borrowing:
    def __init__(self, snapshot: Snapshot, queues: Mapping[str, Queue]) -> None:
        self._lines, parents = Lines(snapshot), parents_among(queues)
        leaves = (queue for queue in queues.values() if queue.name not in parents and not queue.policy)
        self._over = {queue.name: over for queue in leaves if (over := self.over_guarantee(queue))}

    def over_guarantee(self, queue: Queue) -> Resources:
        """A resource that a guarantee leaves out is not shared out, so no amount of it is too much."""
        if queue.policy:  # what it leaves unused in one flavor does not make up for what it borrows in another
            return Resources.total((each.used - each.nominal, 1) for each in queue.flavors)
        guarantee = queue.guarantee or NOTHING
        return queue.used.only(lambda name: name in guarantee) - guarantee

    def starvation(self, queue: Queue, asked: Mapping[str, int], room: Headroom) -> Starvation | None:
        if queue.policy:
            return self._in_its_cohort(queue)
        if queue.guarantee is None or room.free_guaranteed is None or queue.kind == "cohort":
            return None
        owed = Resources(asked).capped(Resources(queue.guarantee) - queue.used)
        return _starvation(owed - room.free_guaranteed, self._over)

    def _in_its_cohort(self, queue: Queue) -> Starvation | None:
        """Only jobs that its own unused quota would admit count, and only the queues that it lends to."""
        line = self._lines.line(queue.name)
        own, owed = line.accounts[queue.name], Counter[Key]()
        if all(own.quota[key] - own.used[key] <= max(own.available(key), 0) for key in own.nominal):
            return None
        for applicant in line.waiting[queue.name]:
            answer = None if applicant.number in line.offers else line.answer(applicant)
            if isinstance(answer, Refusal):
                beyond = {each.flavor for each in answer.shortfalls if each.needed + owed[each.key] > each.own_unused}
                flavor = next((each.flavor for each in answer.shortfalls if each.flavor not in beyond), None)
                owed.update({each.key: each.needed for each in answer.shortfalls if each.flavor == flavor})
        short = summed((key, amount - max(own.available(key), 0)) for key, amount in owed.items())
        others = (each for each in own.root.subtree() if each.queue.policy and each is not own) if owed else ()
        return _starvation(
            Resources(short),
            {each.name: Resources(summed((key, each.borrowed(key)) for key in owed)) for each in others},
        )


def _starvation(short: Resources, over: Mapping[str, Resources]) -> Starvation | None:
    if not short:
        return None
    scarcest = GPU if GPU in short else min(short, key=display_order)
    holding = sorted((name for name in over if scarcest in over[name]), key=lambda name: -over[name][scarcest])
    return Starvation(short, tuple((name, over[name].only(scarcest.__eq__)) for name in holding[:_BORROWERS_NAMED]))
