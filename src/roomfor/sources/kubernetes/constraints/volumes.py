"""Persistent volumes: whether a pod's claims can be had at all, and on which nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from roomfor.lazy import remembered
from roomfor.model.constraints import DomainRule, Selector, Term
from roomfor.model.facts import Fact
from roomfor.model.record import MAX_COUNT
from roomfor.sources.kubernetes.constraints.findings import Findings, only_on, only_where
from roomfor.sources.kubernetes.objects.core import seconds
from roomfor.sources.kubernetes.objects.quantities import resources
from roomfor.sources.kubernetes.objects.selectors import alternatives, label_selector, matches
from roomfor.sources.kubernetes.objects.storage import StorageClass, Volume, VolumeClaim
from roomfor.sources.kubernetes.pods.events import Events
from roomfor.sources.kubernetes.pods.summary import Parent, PodSummary
from roomfor.sources.kubernetes.reading.inventory import CLAIM, CSI_NODE, STORAGE_CLASS, VOLUME, Inventory
from roomfor.spelling import nearest

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}

ClaimKey = tuple[str, str]  # namespace and name


class Volumes:
    def __init__(self, inventory: Inventory, events: Events) -> None:
        self._inventory, self._events = inventory, events
        self._nodes = [node.empty for node in inventory.nodes]
        self._claims: dict[ClaimKey, VolumeClaim] = {
            (each.metadata.namespace, each.metadata.name): each for each in inventory.kept[CLAIM]
        }
        self._volumes: dict[str, Volume] = inventory.by_name(VOLUME)
        self._classes: dict[str, StorageClass] = inventory.by_name(STORAGE_CLASS)

    def examine(self, pod: PodSummary, said: str, found: Findings) -> None:
        """`said` is the scheduler's message, which tells a claim that is missing from one that was not saved."""
        to_attach = defaultdict(list)
        for name in dict.fromkeys(pod.volume_claims):
            if (claim := self._claims.get((pod.namespace, name))) is None:
                self._missing(pod.namespace, name, said, found)
                continue
            users = self._users.get((pod.namespace, name), ())
            if claim.status.phase == "Lost":
                found.waits_for.append(Fact("claim_lost", claim=name))
            elif claim.metadata.deletion_timestamp:
                found.waits_for.append(Fact("claim_being_deleted", claim=name))
            elif users and "ReadWriteOncePod" in claim.spec.access_modes:
                found.waits_for.append(Fact("claim_in_use", claim=name, pod=users[0].full_name))
            elif claim.spec.volume_name:
                self._bound(claim, found)
            else:
                self._unbound(claim, said, found)
            to_attach[self._driver(claim)].append((pod.namespace, name))
        for driver, keys in to_attach.items():
            if driver in self._attach_limits:
                in_use = frozenset(key for key in keys if key in self._users)
                found.rules.append(self._attach_rule(driver, len(keys), in_use))
        if to_attach and "max volume count" in said and not self._attach_limits:
            found.cannot_tell(Fact("attach_limits"), CSI_NODE.plural)
        if "enough free storage" in said:
            found.unmodelled.append(Fact("storage_capacity"))

    @remembered
    def _where(self, description: Fact, selectors: tuple[Selector, ...]) -> DomainRule:
        return only_where(description, selectors, self._nodes)

    def _missing(self, namespace: str, name: str, said: str, found: Findings) -> None:
        if self._inventory.has(CLAIM) or f'persistentvolumeclaim "{name}" not found' in said:
            near = nearest(name, (other for space, other in self._claims if space == namespace))
            found.waits_for.append(Fact("claim_missing", claim=name, namespace=namespace, near=near))
        else:
            found.cannot_tell(Fact("volume_claim", claim=name), CLAIM.plural)

    def _bound(self, claim: VolumeClaim, found: Findings) -> None:
        name, wanted = claim.metadata.name, claim.spec.volume_name
        volume = self._volumes.get(wanted)
        if volume is None and not self._inventory.has(VOLUME):
            found.cannot_tell(Fact("volume_location", claim=name), VOLUME.plural)
        elif volume is None:
            found.waits_for.append(Fact("volume_missing", claim=name, volume=wanted))
        else:
            if claim.status.phase == "Pending":
                taken_by = volume.spec.claim_ref
                is_free = taken_by is None or taken_by.name == name
                found.expects(Fact("claim_unbound", claim=name, volume=wanted), on_its_way=is_free)
            if all(selectors := _reach(volume)):
                reach = Fact("volume_reach", claim=name, selectors=tuple(map(str, selectors)))
                found.rules.append(self._where(reach, selectors))

    def _unbound(self, claim: VolumeClaim, said: str, found: Findings) -> None:
        metadata, class_name = claim.metadata, claim.spec.storage_class_name
        subject = Parent(metadata.namespace, CLAIM.name, metadata.name)
        complaint = self._events.about(subject, seconds(metadata.creation_timestamp)) or ""
        name = metadata.name
        unbound = Fact("claim_unbound", claim=name, storage_class=class_name, said=complaint)
        if not class_name:
            found.waits_for.append(Fact("claim_without_class", claim=name))
        elif storage_class := self._classes.get(class_name):
            if storage_class.volume_binding_mode == "WaitForFirstConsumer":
                self._bound_with_the_pod(claim, storage_class, complaint, found)
            else:
                works = not complaint and class_name in self._classes_that_made_a_volume
                found.expects(unbound, on_its_way=works)
        elif self._inventory.has(STORAGE_CLASS) or f'"{class_name}" not found' in complaint:
            near = nearest(class_name, self._classes)
            found.waits_for.append(Fact("storage_class_missing", claim=name, storage_class=class_name, near=near))
        elif "unbound immediate" in said:
            found.waits_for.append(unbound)
            found.unread.add(STORAGE_CLASS.plural)
        else:
            found.cannot_tell(Fact("unbound_claim", claim=name), STORAGE_CLASS.plural)

    def _bound_with_the_pod(self, claim: VolumeClaim, kind: StorageClass, complaint: str, found: Findings) -> None:
        """WaitForFirstConsumer: the pod needs a node that has a free volume, or for which one can be made."""
        name = claim.metadata.name
        if node := claim.metadata.annotations.selected_node:
            being_made = Fact("volume_being_made", claim=name, node=node, said=complaint)
            found.expects(being_made, on_its_way=not complaint)
            found.rules.append(only_on(Fact("volume_for_node", claim=name, node=node), [node]))
            return
        selectors = [selector for volume in self._free_for(claim) for selector in _reach(volume)]
        if kind.provisioner != _NO_PROVISIONER:
            selectors += kind.topologies
        elif not self._inventory.has(VOLUME):
            found.cannot_tell(Fact("volumes_for_claim", claim=name), VOLUME.plural)
            return
        if not selectors:
            found.waits_for.append(Fact("no_volume", claim=name, storage_class=kind.metadata.name))
        elif all(selectors):
            description = Fact("storage_class_reach", claim=name, storage_class=kind.metadata.name)
            if kind.provisioner == _NO_PROVISIONER:  # a new node brings no volume
                names = [
                    node.name for node in self._nodes if any(selector.matches(node.labels) for selector in selectors)
                ]
                found.rules.append(only_on(description, names))
            else:
                found.rules.append(self._where(description, tuple(selectors)))

    def _free_for(self, claim: VolumeClaim) -> Iterator[Volume]:
        asked, wanted = claim.spec, label_selector(claim.spec.selector)
        for volume in self._free_volumes.get(asked.storage_class_name, ()):
            offered = volume.spec
            if (
                offered.volume_mode == asked.volume_mode
                and set(asked.access_modes) <= set(offered.access_modes)
                and not resources(asked.resources.requests) - resources(offered.capacity)
                and (wanted is None or matches(wanted, volume.metadata.labels))
            ):
                yield volume

    def _driver(self, claim: VolumeClaim) -> str:
        if volume := self._volumes.get(claim.spec.volume_name):
            return volume.spec.csi.driver if volume.spec.csi else ""
        storage_class = self._classes.get(claim.spec.storage_class_name)
        return storage_class.provisioner if storage_class else ""

    @remembered
    def _attach_rule(self, driver: str, wanted: int, in_use: frozenset[ClaimKey]) -> DomainRule:
        """A volume that is attached to a node already needs no further place there."""
        attached = self._attached[driver]
        room = []
        for node, limit in self._attach_limits[driver].items():
            new = wanted - len(in_use & attached[node])
            room.append((node, max(limit - len(attached[node]), 0) // new if new else MAX_COUNT))
        # Ending a pod surely makes room for one more only if it is the sole user of a volume, and one is wanted.
        sole_users = (self._users[key][0] for keys in attached.values() for key in keys if len(self._users[key]) == 1)
        members = sorted({pod.full_name for pod in sole_users}) if wanted == 1 else ()
        usual = Counter(self._attach_limits[driver].values()).most_common(1)[0][0]
        description = Fact("attach_limit", limit=usual, driver=driver)
        return DomainRule(description, None, tuple(room), MAX_COUNT, members=tuple(members), effect="fill")

    @cached_property
    def _users(self) -> dict[ClaimKey, list[PodSummary]]:
        users = defaultdict(list)
        for pod in self._inventory.pods:
            for name in dict.fromkeys(pod.volume_claims) if pod.node else ():
                users[pod.namespace, name].append(pod)
        return dict(users)

    @cached_property
    def _attached(self) -> dict[str, dict[str, set[ClaimKey]]]:
        """By driver, then by node."""
        attached: dict[str, dict[str, set[ClaimKey]]] = defaultdict(lambda: defaultdict(set))
        for key, pods in self._users.items():
            for pod in pods if key in self._claims else ():
                attached[self._driver(self._claims[key])][pod.node].add(key)
        return attached

    @cached_property
    def _attach_limits(self) -> dict[str, dict[str, int]]:
        """By driver, then by node."""
        limits: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for node in self._inventory.kept[CSI_NODE]:
            for driver in node.spec.drivers:
                if driver.allocatable.count is not None:
                    limits[driver.name][node.metadata.name] = driver.allocatable.count
        return dict(limits)

    @cached_property
    def _classes_that_made_a_volume(self) -> set[str]:
        """A provisioner that nobody runs leaves no complaint, so only its volumes show that it works."""
        in_use = {volume.spec.storage_class_name for volume in self._volumes.values()}
        return {name for name in in_use & self._classes.keys() if self._classes[name].provisioner != _NO_PROVISIONER}

    @cached_property
    def _free_volumes(self) -> dict[str, list[Volume]]:
        free = defaultdict(list)
        for volume in self._volumes.values():
            if volume.spec.claim_ref is None and not volume.metadata.deletion_timestamp:
                free[volume.spec.storage_class_name].append(volume)
        return free


def _reach(volume: Volume) -> tuple[Selector, ...]:
    """The nodes that can mount it. Older volumes say so in labels, and join several zones with __."""
    labels = volume.metadata.labels
    zones = Selector(
        Term(key, "in", tuple(sorted(labels[old].split("__")))) for old, key in _ZONE_LABELS.items() if old in labels
    )
    return tuple(selector & zones for selector in alternatives(volume.spec.node_affinity.required))
