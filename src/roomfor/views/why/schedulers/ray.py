"""Ray's wording."""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from roomfor.core.explain.causes import Cause
from roomfor.core.explain.deadlock import Deadlock
from roomfor.model.holders import Holder
from roomfor.model.resources import ACCELERATOR_TYPE
from roomfor.model.work import Gang, Need, Work
from roomfor.views import words
from roomfor.views.why.wording import Wording


class RayWording(Wording):
    def cause(self, cause: Cause, work: Work) -> str | None:
        if not isinstance(cause, Deadlock):
            return None
        sure = (
            "Almost certain: they have given back their CPUs, as tasks do inside ray.get."
            if all(holder.ray.blocked for holder in cause.holders)
            else "Likely, not proven: Ray does not say whether they are blocked on that work."
        )
        held_by = words.listed(map(self.holder, _alike_together(cause.holders)))
        sentence = f"What it needs is held by {held_by}, each waiting on work that cannot start. {sure}"
        if isinstance(work, Gang) and all(holder.job == work.job for holder in cause.holders):
            return f"{sentence} The job is in its own way, so reserve less for those, or in the bundles."
        return sentence

    def how_to_ask(self, need: Need) -> list[str]:
        types = [name.removeprefix(ACCELERATOR_TYPE) for name in need.resources if name.startswith(ACCELERATOR_TYPE)]
        lines = [f"accelerator_type={json.dumps(name)}" for name in types]
        return [*lines, f"label_selector={json.dumps(need.selectors[0].written())}"] if need.selectors[0] else lines


def _alike_together(holders: Sequence[Holder]) -> list[Holder]:
    """The members of one owner, such as an experiment's trials, are counted rather than listed."""
    together: dict[tuple[str | None, ...], Holder] = {}
    for holder in holders:
        earlier = together.get(key := (holder.name, holder.job, holder.owner.name if holder.owner else holder.id))
        together[key] = replace(holder, count=holder.count + earlier.count) if earlier else holder
    return list(together.values())
