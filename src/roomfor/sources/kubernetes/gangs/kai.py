"""Cards that pods share under KAI, which keeps each such card for them with a reservation pod of its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from roomfor.model.holders import Holder
from roomfor.model.resources import GPU, Resources
from roomfor.sources.kubernetes.gpus import VENDORS
from roomfor.sources.kubernetes.pods.summary import PodSummary

_GROUP = "runai-gpu-group"  # a label. A pod with parts of several cards has one for each, as runai-gpu-group/ID


def with_cards_passed_on(holders: tuple[Holder, ...], pods: Iterable[PodSummary]) -> tuple[Holder, ...]:
    """Stopping a reservation pod frees nothing for long. Its card is held, in equal parts, by the pods that use it."""
    on_card: defaultdict[str, list[PodSummary]] = defaultdict(list)
    for pod in pods:
        if pod.node and (pod.scheduler or _GROUP in pod.labels):
            for key, value in pod.labels.items():
                if key.partition("/")[0] == _GROUP:
                    on_card[f"{pod.node}/{value}"].append(pod)
    if not on_card:
        return holders
    by_name = {holder.name: holder for holder in holders}
    for card, members in on_card.items():
        keepers = [pod.full_name for pod in members if pod.requests.keys() & VENDORS]
        users = [pod.full_name for pod in members if pod.full_name not in keepers]
        if len(keepers) == 1 and users:
            keeper = by_name[keepers[0]]
            whole = keeper.resources.only(lambda name: name == GPU or name in VENDORS)
            facts = replace(keeper.kubernetes, critical=True)
            by_name[keeper.name] = replace(keeper, resources=keeper.resources - whole, kubernetes=facts)
            for name, part in zip(users, _parts(whole, len(users)), strict=True):
                user = by_name[name]
                facts = replace(user.kubernetes, shared_cards=(*user.kubernetes.shared_cards, card))
                by_name[name] = replace(user, resources=user.resources + part, kubernetes=facts)
    return tuple(by_name.values())


def _parts(whole: Resources, count: int) -> Sequence[Resources]:
    """They add up to the whole."""
    part = Resources({name: amount // count for name, amount in whole.items()})
    return [whole - part * (count - 1), *[part] * (count - 1)]
