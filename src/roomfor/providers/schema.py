"""A config, whatever file it came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from roomfor.core.scaling.policy import Market, Offering, Policy
from roomfor.core.scaling.sizes import ACCELERATOR_LABEL
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.constraints import Labels
from roomfor.model.nodes import MAX_GPUS_PER_NODE, NodeType
from roomfor.model.record import NonNegative, Record
from roomfor.model.resources import GPU, UNIT, Amount, Resources
from roomfor.spelling import near_spelling

GROUP_LABEL = "ray.io/node-group"


class Settings(Record, frozen=True):
    """roomfor's own: under `provider` in Ray's YAML, in the annotation roomfor/settings of a manifest."""

    prices: dict[str, NonNegative] = {}  # noqa: RUF012 - by node type, or by instance type
    max_usd_per_hour: NonNegative | None = None
    boot_seconds: NonNegative | dict[str, NonNegative] | None = None
    join_timeout_minutes: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    agent: str | None = None  # the URL of the server that `roomfor agent` on each new worker reports to
    unschedulable_seconds: NonNegative = 120.0  # KubeRay only: how long a pod may wait for a Kubernetes node
    prefer: Literal["cost", "speed"] = "cost"
    idle_timeout: Literal["auto"] | None = None
    waiting_usd_per_hour: NonNegative | None = None  # what it is worth that one task waits an hour less
    consolidate: bool = False
    disruption_budget: Annotated[float, Meta(gt=0, le=1)] = 0.1  # the share of workers that may be closing at once
    # For the process provider only:
    ray_command: str | None = None
    worker_flags: tuple[str, ...] = ()
    stop_workers_on_exit: bool = False

    def policy(self, types: Mapping[str, "WorkerType"], join_minutes: float, *, has_idle_timeout: bool) -> Policy:
        """The part of the policy that is the same whatever the file. `join_minutes` is the provider's default."""
        is_left_to_us = not has_idle_timeout and self.prefer == "cost"
        return Policy(
            {name: each.offering for name, each in types.items()},
            max_usd_per_hour=self.max_usd_per_hour,
            join_timeout_seconds=60 * (self.join_timeout_minutes or join_minutes),
            prefer=self.prefer,
            learns_idle_timeout=self.idle_timeout == "auto" or is_left_to_us,
            idle_timeout_is_written=has_idle_timeout,
            waiting_usd_per_hour=self.waiting_usd_per_hour,
            consolidate=self.consolidate,
            disruption_budget=self.disruption_budget,
        )


SETTINGS = tuple(each.name for each in structs.fields(Settings))
PROCESS_SETTINGS = ("ray_command", "worker_flags", "stop_workers_on_exit")


@dataclass(frozen=True, slots=True)
class WorkerType:
    offering: Offering
    origins: Mapping[str, str]  # where each resource's amount, and the price, came from
    written_labels: Mapping[str, str]
    definition: Mapping[str, Any]  # as in the file
    exact: frozenset[str] = frozenset()  # the resources whose amounts the provider's catalogue gave

    def stated_resources(self) -> dict[str, float]:
        """What a new worker is told to advertise."""
        resources = {**dict.fromkeys(self.offering.written, 0), **self.offering.node_type.resources.numbers()}
        # Where we could only estimate, the node knows better.
        return {name: n for name, n in resources.items() if name in self.offering.written or name in self.exact}


@dataclass(frozen=True, slots=True)
class Config:
    path: str
    provider: str  # its name in the registry
    cluster_name: str
    types: Mapping[str, WorkerType]
    policy: Policy
    settings: Settings
    written: Mapping[str, Any]  # Ray's YAML with its defaults filled in, or the manifest
    ignored: Mapping[str, str]  # each setting that has no effect, and why
    warnings: tuple[str, ...]
    location: str | None = None  # such as a region; None where the fleet is known by Ray's address
    namespace: str | None = None  # on Kubernetes, if the manifest names one
    suspension: str | None = None  # if the file says that the cluster is suspended, what to tell the user


@dataclass
class Draft:
    """A worker type while its figures are gathered. The first source of a figure wins."""

    node_type: NodeType
    definition: Mapping[str, Any]
    amounts: dict[str, Amount] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    exact: set[str] = field(default_factory=set)
    labels: dict[str, str] = field(default_factory=dict)  # those that Ray adds by itself
    price: float | None = None
    market: Market | None = None
    hardware: str | None = None
    pools: tuple[str, ...] = ("",)

    def offer(self, resource: str, amount: Amount, origin: str, *, written: bool = False) -> None:
        if resource not in self.amounts:
            self.amounts[resource], self.origins[resource] = amount, origin
            if written:
                self.written.add(resource)

    def offer_model(self, model: str, origin: str) -> None:
        """Ray gives a node both a resource and a label for the model of its accelerators."""
        self.offer(f"accelerator_type:{model}", UNIT, origin)
        self.labels[ACCELERATOR_LABEL] = model

    def offer_price(self, price: float | None, origin: str) -> None:
        if self.price is None and price is not None:
            self.price, self.origins["price"] = price, origin


def apply_settings(drafts: Iterable[Draft], settings: Settings, place: str, others: Iterable[str] = ()) -> None:
    """Check the names that the settings use, and take the prices. `others` are names that are allowed but unused."""
    known = set(others)
    for draft in drafts:
        for name in filter(None, (draft.node_type.name, draft.hardware)):
            known.add(name)
            draft.offer_price(settings.prices.get(name), "prices")
    boots = settings.boot_seconds if isinstance(settings.boot_seconds, dict) else {}
    for key, names in (("prices", settings.prices), ("boot_seconds", boots)):
        for name in names.keys() - known:
            advice = near_spelling(name, known) or f" The types are: {', '.join(sorted(known))}."
            raise InputError(f"{place}.{key}: unknown node type '{name}'.{advice}")


def finish(drafts: Iterable[Draft], settings: Settings, path: str, boot_seconds: float) -> dict[str, WorkerType]:
    types, boots = {}, settings.boot_seconds
    for draft in drafts:
        plain, name = draft.node_type, draft.node_type.name
        if plain.max_workers is not None and plain.min_workers > plain.max_workers:
            raise InputError(
                f"{path}: {name}: its minimum, {plain.min_workers}, is above its maximum, {plain.max_workers}."
            )
        if draft.amounts.get(GPU, 0) > MAX_GPUS_PER_NODE * UNIT:
            raise InputError(f"{path}: {name}: over the limit of {MAX_GPUS_PER_NODE} GPUs on one node.")
        if draft.price is None and plain.max_workers != 0 and not plain.unavailable:
            for setting in ("max_usd_per_hour", "waiting_usd_per_hour"):
                if getattr(settings, setting) is not None:
                    raise InputError(f"{path}: {setting} needs a price for every type. Add '{name}' under prices.")
        labels = Labels({GROUP_LABEL: name, **draft.labels, **plain.labels})
        node_type = structs.replace(plain, resources=Resources(draft.amounts), price=draft.price, labels=labels)
        boot = boots.get(name, boots.get(draft.hardware or "")) if isinstance(boots, dict) else boots
        written = frozenset(draft.written)
        offering = Offering(
            node_type, boot_seconds if boot is None else boot, written, draft.hardware, draft.pools, draft.market
        )
        types[name] = WorkerType(offering, draft.origins, dict(plain.labels), draft.definition, frozenset(draft.exact))
    return types


def head_offering(draft: Draft) -> Offering:
    node_type = structs.replace(draft.node_type, price=draft.price)
    return Offering(node_type, 0.0, hardware=draft.hardware, market=draft.market)


def repeated_key_warnings(document: Document) -> list[str]:
    return [f"The key {key} is given twice. The last value is used." for key in document.repeated_keys]
