"""YARN's wording."""

from roomfor.core.explain.causes import Cause, NoMatchingNode
from roomfor.model.holders import Holder, Job, Reservation
from roomfor.model.resources import Resources
from roomfor.model.work import Work
from roomfor.views import words
from roomfor.views.why.wording import Wording


class YarnWording(Wording):
    def cause(self, cause: Cause, work: Work) -> str | None:
        if isinstance(cause, NoMatchingNode) and not self.has_nodes and not self.snapshot.partial:
            return "No NodeManager is registered, so the cluster has no nodes."
        return None

    def holding(self, holder: Holder | Reservation, held: Resources, place: str) -> str:
        if place or not isinstance(holder, Holder):
            return super().holding(holder, held, place)
        job = self.jobs.get(holder.job or "") or Job(holder.name)
        facts = [job.id, f"user {job.user}" if job.user else None]
        facts.append(f"{words.duration(job.age_seconds)} old" if job.age_seconds else None)
        return f"{job.kind} {holder.name} ({', '.join(filter(None, facts))}): {words.resources(held)} in all"
