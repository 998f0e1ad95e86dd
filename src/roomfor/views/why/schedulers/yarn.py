"""YARN's wording."""

from roomfor.core.explain.causes import Cause, NoMatchingNode
from roomfor.model.work import Work
from roomfor.views.why.wording import Wording


class YarnWording(Wording):
    def cause(self, cause: Cause, work: Work) -> str | None:
        if isinstance(cause, NoMatchingNode) and not self.has_nodes and not self.snapshot.partial:
            return "No NodeManager is registered, so the cluster has no nodes."
        return None
