"""Who is likely to have called `request_resources()`. Ray keeps only the sum, with no caller."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from roomfor.clients.ray.gcs import Message
from roomfor.model.facts import Fact
from roomfor.model.holders import Job, Owner
from roomfor.model.resources import Resources
from roomfor.model.work import Demand
from roomfor.sources.ray.libraries.owners import OPERATOR, POOL, TRAIN_RUN, GroupRole
from roomfor.sources.ray.libraries.train_history import TrainHistory, bundle_counts
from roomfor.sources.ray.reading.records import Unit
from roomfor.sources.ray.reading.state import ClusterState

_COORDINATORS = ("AutoscalingCoordinator", "AutoscalingRequester")  # the actors through which Data and Train ask
_ENDED = Fact("train_ended")
_NO_GROUP = Fact("train_about_to_ask")
# Their coordinator keeps overwriting the request, so while it lives nobody else's lasts.
_EITHER: dict[str, Any] = {"owner": Owner("library", "Data or Train")}


class _Guess(NamedTuple):
    bundles: Counter[Resources]
    fields: dict[str, Any]  # for the part of the floor that these bundles explain


def with_callers(
    state: ClusterState,
    units: Sequence[Unit],
    groups: Iterable[tuple[Message, GroupRole]],
    train: TrainHistory,
    jobs: Mapping[str, Job],
) -> tuple[Demand, ...]:
    """Train asks for exactly its bundles, so those are set apart. What is left is Data's, if a dataset is running.

    Train's part is held while its group is not in the report, since only the group shows whether it could start.
    """
    floor = state.floor
    if not floor or not any(unit.alias in _COORDINATORS for unit in units):
        return floor
    reported = {gang.ids[0] for gang in state.gangs} | {reservation.id for reservation in state.reservations}
    guesses = []
    for group, role in groups:
        if role.owner.kind == TRAIN_RUN:
            fields = {} if group.placement_group_id.hex() in reported else _held(_NO_GROUP)
            guesses.append(
                _Guess(bundle_counts(group), fields | {"owner": role.owner, "job": group.creator_job_id.hex()})
            )
    guesses += [_Guess(bundles, _held(_ENDED if ended else _NO_GROUP)) for bundles, ended in train.unmet_bundles()]

    left = Counter({index: request.count for index, request in enumerate(floor)})
    position = {request.resources: index for index, request in enumerate(floor)}
    parts = []
    for guess in guesses:
        if all(bundle in position and left[position[bundle]] >= count for bundle, count in guess.bundles.items()):
            for bundle, count in guess.bundles.items():
                left[position[bundle]] -= count
                parts.append(replace(floor[position[bundle]], count=count, **guess.fields))
    rest = _data_caller(units, jobs) or (_held(_NO_GROUP) if train.about_to_ask() else _EITHER)
    return (*parts, *(replace(floor[index], count=count, **rest) for index, count in left.items() if count))


def _held(cause: Fact) -> dict[str, Any]:
    return {"owner": Owner(TRAIN_RUN, "Train"), "state": "held", "awaiting": (cause,)}


def _data_caller(units: Iterable[Unit], jobs: Mapping[str, Job]) -> dict[str, Any]:
    callers = {unit.job for unit in units if unit.owner and unit.owner.kind in (OPERATOR, POOL) and unit.job in jobs}
    if not callers:
        return {}
    if len(callers) > 1:
        return {"owner": Owner("dataset", f"Data in {len(callers)} jobs")}
    job = jobs[callers.pop()]
    return {"owner": Owner("dataset", f"Data in {job.name or f'job {job.id}'}"), "job": job.id}
