"""Serve's replicas, Train's worker groups, Tune's trials and Data's operators, among plain actors, tasks and groups.

The libraries leave no mark meant for this, so they are known by the names of their classes and actors.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from roomfor.clients.ray.gcs import Message
from roomfor.model.facts import Fact
from roomfor.model.holders import Job, Owner
from roomfor.sources.ray.libraries.serve_targets import Target
from roomfor.sources.ray.reading.details import Details
from roomfor.sources.ray.reading.records import GROUP_REMOVED, GROUP_WAITING, Tables, Unit

REPLICA, PROXY, POOL_ACTOR = "replica", "proxy", "pool actor"
TRAIN_RUN, OPERATOR, POOL = "Train run", "operator", "actor pool"
TRAIN_CONTROLLER = "TrainController"
# Actors that a library keeps for itself. That they run does not mean that any of the user's work does.
HELPERS = frozenset(
    {
        TRAIN_CONTROLLER,
        "PlacementGroupCleaner",
        "SynchronizationActor",
        "ServeController",
        "ProxyActor",
        "_StatsActor",
        "ActorLocationTracker",
        "_AutoscalingCoordinatorActor",
    }
)

_REPLICA_NAME = re.compile(r"SERVE_REPLICA::(?:([^#]*)#)?(.+)#([^#]+)")
_POOL_CLASS = re.compile(r"_?MapWorker\((.+)\)")
_TRIAL_CLASSES = ("ImplicitFunc", "ResourceTrainable", "_Inner")  # what Tune wraps a function or a class in
_TRIAL_COST = Fact("trial_fails")
_TRAIN_COST = Fact("train_fails")


class GroupRole(NamedTuple):
    """What a placement group is to the library that made it."""

    kind: str
    name: str
    owner: Owner
    other_names: tuple[str, ...] = ()
    stop_cost: Fact | None = None


class Deployment(NamedTuple):
    app: str
    name: str

    @classmethod
    def of(cls, replica_name: str | None) -> "Deployment | None":
        match = _REPLICA_NAME.fullmatch(replica_name or "")
        return cls(match[1] or "default", match[2]) if match else None

    def __str__(self) -> str:
        return f"{self.app}/{self.name}"


def name_library_work(
    units: Sequence[Unit], tables: Tables, jobs: Mapping[str, Job], details: Details
) -> dict[str, GroupRole]:
    """Renames the units that a library made and gives them their owners. Returns the roles of its groups, by id."""
    actors = [unit for unit in units if unit.kind == "actor"]
    groups = {each.placement_group_id.hex(): each for each in tables.groups if each.state != GROUP_REMOVED}
    members: defaultdict[str | None, list[Unit]] = defaultdict(list)
    for unit in actors:
        members[unit.shape.group].append(unit)
    _name_data(units)
    roles = _name_serve(actors, groups, details)
    roles |= _name_train(actors, groups, members, jobs)
    unnamed = {key: group for key, group in groups.items() if key not in roles and not group.name}
    return roles | _name_tune(unnamed, members, details)


def _rename(unit: Unit, kind: str, owner: Owner, *other_names: str, stop_cost: Fact | None = None) -> None:
    unit.other_names = (*other_names, unit.name, *filter(None, [unit.alias]))
    unit.kind, unit.name, unit.alias, unit.owner, unit.stop_cost = kind, owner.name, None, owner, stop_cost


def _name_serve(actors: Iterable[Unit], groups: Mapping[str, Message], details: Details) -> dict[str, GroupRole]:
    replicas: defaultdict[Deployment, list[Unit]] = defaultdict(list)
    for unit in actors:
        if deployment := Deployment.of(unit.alias):
            replicas[deployment].append(unit)
        elif (unit.alias or "").startswith("SERVE_PROXY_ACTOR"):
            unit.kind = PROXY
    some_wait = not all(unit.has_a_process for same in replicas.values() for unit in same)
    targets = details.serve_targets() if some_wait else {}
    owners = {}
    for deployment, same in replicas.items():
        owner = owners[deployment] = _deployment_owner(deployment, same, targets.get(str(deployment)))
        for unit in same:
            if unit.since is None:
                unit.since = details.created_at(unit.actor)
            replica_id = str(unit.alias).rpartition("#")[2]
            _rename(unit, REPLICA, owner, deployment.name, deployment.app, replica_id)
    return {
        key: GroupRole(REPLICA, str(deployment), owners[deployment], (deployment.name, deployment.app, group.name))
        for key, group in groups.items()
        if (deployment := Deployment.of(group.name)) in owners and deployment is not None
    }


def _deployment_owner(deployment: Deployment, replicas: Sequence[Unit], target: Target | None) -> Owner:
    running = sum(unit.has_a_process for unit in replicas)
    wanted = len(replicas) if target is None else max(target.replicas, 0)
    setting: str | None = "num_replicas"
    if target is not None and target.autoscaling:
        setting = "max_replicas" if running >= target.min_replicas else "min_replicas and max_replicas"
    if wanted != len(replicas):  # replicas are being replaced, and a lower number would not start those that wait
        setting = None
    return Owner("deployment", str(deployment), setting, wanted, min(running, wanted), least=1)


def _name_data(units: Iterable[Unit]) -> None:
    pools: defaultdict[tuple[str, str, str], list[Unit]] = defaultdict(list)
    tasks: defaultdict[tuple[str, str], list[Unit]] = defaultdict(list)
    for unit in units:
        if unit.actor is not None:
            if match := _POOL_CLASS.fullmatch(unit.name):
                pools[unit.job, match[1], unit.actor.labels.get("__data_operator_id", "")].append(unit)
        elif unit.function == "_map_task":
            tasks[unit.job, unit.name].append(unit)

    starved: defaultdict[str, list[str]] = defaultdict(list)  # by job, the actors of pools that have nothing to do
    for (job, operator, _), same in pools.items():
        running = [unit for unit in same if unit.has_a_process]
        if not any(unit.calls for unit in running):
            starved[job] += (unit.id for unit in running)
        owner = Owner(POOL, operator, "concurrency", len(same), len(running), least=1)
        for unit in same:
            _rename(unit, POOL_ACTOR, owner, *_functions(operator), stop_cost=Fact("dataset_may_fail"))
    for (job, operator), same in tasks.items():
        owner, functions, feeds = Owner(OPERATOR, operator), _functions(operator), tuple(starved[job])
        for unit in same:
            unit.owner, unit.other_names, unit.feeds = owner, functions, feeds


def _functions(operator: str) -> tuple[str, ...]:
    """The user's own names in an operator's, such as embed in ReadRange->MapBatches(embed)."""
    return tuple(re.findall(r"\(([^()]+)\)", operator))


def _name_train(
    actors: Iterable[Unit],
    groups: Mapping[str, Message],
    members: Mapping[str | None, list[Unit]],
    jobs: Mapping[str, Job],
) -> dict[str, GroupRole]:
    """Ray does not hold a run's name, so it goes by its job's."""
    controllers = {unit.id: unit.job for unit in actors if unit.name == TRAIN_CONTROLLER}
    roles = {}
    for key, group in groups.items():
        if (job := controllers.get(group.creator_actor_id.hex())) is None:
            continue
        name = (jobs[job].name if job in jobs else None) or f"job {job}"
        owner = Owner(TRAIN_RUN, f"Train in {name}", "num_workers", len(group.bundles))
        roles[key] = GroupRole("worker group", owner.name, owner, stop_cost=_TRAIN_COST)
        for unit in members.get(key, ()):
            if unit.name == "RayTrainWorker":
                _rename(unit, "worker", owner, stop_cost=_TRAIN_COST)
    return roles


def _name_tune(
    groups: Mapping[str, Message], members: Mapping[str | None, list[Unit]], details: Details
) -> dict[str, GroupRole]:
    """A trial that waits is only an unnamed group, of a job that has given Tune something to run."""
    registered = details.trainables() if groups else {}
    trainable_of: dict[str, str] = {}  # by group
    trial_actors: dict[str, Unit] = {}
    empty = []
    for key, group in groups.items():
        if not (names := registered.get(group.creator_job_id.hex())):
            continue
        if unit := next(
            (other for other in members.get(key, ()) if _class_of(other) in (*_TRIAL_CLASSES, *names)), None
        ):
            trial_actors[key], trainable_of[key] = unit, _trainable(unit, names)
        elif key not in members:
            empty.append(key)

    made_by = {(groups[key].creator_job_id, groups[key].creator_actor_id): name for key, name in trainable_of.items()}
    trial_ids = {unit.id for unit in trial_actors.values()}
    for key in empty:
        job, creator = groups[key].creator_job_id, groups[key].creator_actor_id
        if creator.hex() not in trial_ids:
            trainable_of[key] = made_by.get((job, creator)) or " or ".join(registered[job.hex()])

    experiments = {key: (groups[key].creator_job_id, name) for key, name in trainable_of.items()}
    wanted = Counter(experiments.values())
    running = Counter(each for key, each in experiments.items() if groups[key].state not in GROUP_WAITING)
    roles = {}
    for key, each in experiments.items():
        setting = "max_concurrent_trials" if running[each] else None
        owner = Owner("experiment", trainable_of[key], setting, wanted[each], running[each])
        roles[key] = GroupRole("trial", owner.name, owner, stop_cost=_TRIAL_COST)
        if key in trial_actors:
            _rename(trial_actors[key], "trial", owner, stop_cost=_TRIAL_COST)
    return roles


def _class_of(actor: Unit) -> str:
    """Ray gives a nested class its whole path, such as with_resources.<locals>.ResourceTrainable."""
    return actor.name.rpartition(".")[2]


def _trainable(trial: Unit, registered: Sequence[str]) -> str:
    """An actor says what it runs only once its constructor has returned."""
    said = trial.actor.repr_name if trial.actor is not None else ""
    return next((name for name in (said, _class_of(trial)) if name in registered), " or ".join(registered))
