"""Namespaces as queues, bounded by their quotas and LimitRanges."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from roomfor.model.holders import Holder
from roomfor.model.kubernetes import NO_NAMESPACE
from roomfor.model.queues import Queue, UserUse
from roomfor.model.resources import Limits, Resources
from roomfor.model.work import Work
from roomfor.sources.kubernetes.context import Context
from roomfor.sources.kubernetes.namespaces.limit_ranges import LimitRanges
from roomfor.sources.kubernetes.namespaces.quotas import MUST_BE_NAMED, Quotas
from roomfor.sources.kubernetes.reading.inventory import CLUSTER_QUEUE, NAMESPACE, VOLCANO_QUEUE


def namespace_queues(
    context: Context, holders: Iterable[Holder], waiting: Iterable[Work], quotas: Quotas, ranges: LimitRanges
) -> Iterator[Queue]:
    inventory = context.inventory
    held: defaultdict[str | None, Counter[Resources]] = defaultdict(Counter)
    for holder in holders:
        held[holder.queue][holder.resources] += 1
    in_use = {*held, *(work.queue for work in waiting)}
    has_real_queues = bool(inventory.kept[CLUSTER_QUEUE] or inventory.kept[VOLCANO_QUEUE])
    known = {
        *quotas.namespaces,
        *ranges.namespaces,
        *inventory.by_name(NAMESPACE),
        *(pod.namespace for pod in inventory.pods),
    }
    known |= {parent.namespace for parent in context.jobs.parents}
    for namespace in sorted(filter(inventory.shows, known)):
        name, binding = context.queues.namespace(namespace), quotas.binding(namespace)
        most = Limits.least(quota.limit for quota in binding)
        used = Resources.total(held[name].items())
        for quota in binding:  # which also counts the pods that have no node
            used += quota.used - used
        defaults = replace(ranges.defaults(namespace), required=tuple(each for each in MUST_BE_NAMED if each in most))
        yield Queue(
            name,
            maximum=Limits({key: amount for key, amount in most.items() if _is_request(key)}) or None,
            maximum_in_quotas=any(map(_is_request, most)),
            used=used.only(_is_request),
            quotas=tuple(quota.name for quota in (*ranges.maxima(namespace), *binding)),
            kind="namespace",
            kubernetes=NO_NAMESPACE if defaults == NO_NAMESPACE else defaults,
            waiting_users=tuple(
                UserUse(each.name, each.used.only(_is_request))
                for each in {user.name: user for quota in binding for user in quota.held_by}.values()
                if each.name.startswith("pending ")
            ),
            unlisted=name not in in_use and not binding and (has_real_queues or _is_system(namespace)),
        )


def _is_request(resource: str) -> bool:
    return not resource.startswith("limits.")


def _is_system(namespace: str) -> bool:
    return namespace.startswith(("kube-", "openshift")) or namespace.endswith("-system")
