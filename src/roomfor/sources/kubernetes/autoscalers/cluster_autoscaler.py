"""The Cluster Autoscaler's groups and ProvisioningRequests, as pools and new nodes."""

from collections.abc import Iterator

from roomfor.model.node_pools import CLUSTER_AUTOSCALER, NODES, ONE_NODE, NewNode, NodePool
from roomfor.model.resources import UNIT, Limits
from roomfor.sources.kubernetes.autoscalers.group_status import Group
from roomfor.sources.kubernetes.autoscalers.objects import ProvisioningRequest
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.objects.core import condition, seconds
from roomfor.sources.kubernetes.reading.inventory import AUTOSCALER_STATUS, PROVISIONING_REQUEST

_STALE_SECONDS = 5 * 60  # the status is written every 10 s
_LONGEST_BOOT_SECONDS = 15 * 60  # the default of --max-node-provision-time
_ENDINGS = ("Failed", "CapacityRevoked", "BookingExpired")


class Groups:
    """A status that is no longer written says nothing of the present, so it gives no groups."""

    def __init__(self, context: Context) -> None:
        self._context, self.warnings = context, list[str]()
        self._groups: tuple[Group, ...] = ()
        for status in context.inventory.kept[AUTOSCALER_STATUS]:
            age = context.age(status.written_at) or 0
            if age > _STALE_SECONDS:
                self.warnings.append(
                    f"{CLUSTER_AUTOSCALER} last wrote its status {age // 60:,.0f} min ago. Is it down?"
                )
            else:
                self._groups += status.groups

    def pools(self) -> Iterator[NodePool]:
        for group in self._groups:
            yield NodePool(
                group.name,
                CLUSTER_AUTOSCALER,
                limits=Limits({NODES: group.maximum * UNIT}),
                used=ONE_NODE * group.target,
                closed="not_ready" if group.state == "Unhealthy" else None,
                unavailable=(group.error or "Backoff") if group.state == "Backoff" else None,
            )

    def new_nodes(self) -> Iterator[NewNode]:
        for group in self._groups:
            age = self._context.age(group.since)
            if group.state == "InProgress":
                coming = max(group.target - group.registered, 1)
                yield NewNode(group.name, group.name, "registering", coming, age_seconds=age)
            elif group.long_unregistered and group.state != "Backoff":
                yield NewNode(group.name, group.name, "registering", group.long_unregistered, stuck=True)

    def requested_nodes(self) -> Iterator[NewNode]:
        for request in self._context.inventory.kept[PROVISIONING_REQUEST]:
            if node := self._requested(request):
                yield node

    def _requested(self, request: ProvisioningRequest) -> NewNode | None:
        name = request_name(request.metadata.namespace, request.metadata.name)
        age = self._context.age(seconds(request.metadata.creation_timestamp))
        conditions = request.status.conditions
        true = {found.type: found for found in conditions if found.status == "True"}
        if ending := next((true[kind] for kind in _ENDINGS if kind in true), None):
            return NewNode(name, name, age_seconds=age, unavailable=f"{ending.type}: {ending.message or ending.reason}")
        if request.spec.provisioning_class_name.startswith("check-capacity"):  # it adds no node
            return None
        provisioned = condition(conditions, "Provisioned")
        said = provisioned.message or None if provisioned else None
        if "Provisioned" in true:
            waited = self._context.age(seconds(true["Provisioned"].last_transition_time)) or 0
            return NewNode(name, name, "registering", age_seconds=age, stuck=waited > _LONGEST_BOOT_SECONDS, note=said)
        return NewNode(name, name, age_seconds=age, note=said) if "Accepted" in true else None


def request_name(namespace: str, name: str) -> str:
    return f"ProvisioningRequest {namespace}/{name}"
