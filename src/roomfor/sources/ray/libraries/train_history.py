"""What Train's removed placement groups tell. It gives up a group that waits for a minute, and asks for a new one."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from roomfor.clients.ray.gcs import Message
from roomfor.model.resources import Resources
from roomfor.sources.ray.libraries.owners import TRAIN_CONTROLLER
from roomfor.sources.ray.reading.clock import Clock
from roomfor.sources.ray.reading.records import ACTOR_DEAD, GROUP_REMOVED, Tables
from roomfor.sources.ray.reading.shapes import shape_of

_REQUEST_EXPIRES_SECONDS = 200  # Train's request for resources lasts three minutes, and is cleared on a later tick
_FIRST_GROUP_SECONDS = 10


class TrainHistory:
    def __init__(self, tables: Tables, clock: Clock) -> None:
        self._clock = clock
        self._controllers = {each.actor_id: each for each in tables.actors if each.class_name == TRAIN_CONTROLLER}
        self._groups: defaultdict[bytes, list[Message]] = defaultdict(list)  # by controller, newest first
        for group in tables.groups if self._controllers else ():
            if group.creator_actor_id in self._controllers:
                self._groups[group.creator_actor_id].append(group)
        for groups in self._groups.values():
            groups.sort(key=asked_at, reverse=True)

    def first_asked_at(self, group: Message) -> float:
        """When the first was asked for, of the groups in a row that its run never got."""
        first = group
        for earlier in self._groups.get(group.creator_actor_id, ()):
            if asked_at(earlier) < asked_at(group):
                if _was_placed(earlier):
                    break
                first = earlier
        return asked_at(first)

    def about_to_ask(self) -> bool:
        """A new run asks for resources a moment before it asks for its group."""
        return any(
            controller.state != ACTOR_DEAD
            and key not in self._groups
            and not self._clock.passed(_FIRST_GROUP_SECONDS, controller.start_time / 1000)
            and controller.address.worker_id
            for key, controller in self._controllers.items()
        )

    def unmet_bundles(self) -> Iterator[tuple[Counter[Resources], bool]]:
        """For each run that has no group now, and never got its last: the bundles, and whether the run has ended."""
        for key, (last, *_) in self._groups.items():
            controller = self._controllers[key]
            ended = controller.state == ACTOR_DEAD
            expired = ended and self._clock.passed(_REQUEST_EXPIRES_SECONDS, controller.end_time / 1000)
            if last.state == GROUP_REMOVED and not _was_placed(last) and not expired:
                yield bundle_counts(last), ended


def asked_at(group: Message) -> float:
    return float(group.stats.creation_request_received_ns / 1e9)


def bundle_counts(group: Message) -> Counter[Resources]:
    return Counter(shape_of(bundle.unit_resources, ()).resources for bundle in group.bundles)


def _was_placed(group: Message) -> bool:
    return bool(group.stats.end_to_end_creation_latency_us)
