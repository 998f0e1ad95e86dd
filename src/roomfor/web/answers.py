"""One round's report, with each answer built from it at most once, however many readers ask."""

from collections.abc import Callable, Hashable, Sequence
from threading import RLock
from typing import Any, TypeVar

from roomfor.core.admission.queues import in_queue
from roomfor.core.decide import Report, decide, room_for
from roomfor.core.plan.result import Effort
from roomfor.parsing.requests import parse_request
from roomfor.views.fit import Fit, fit_answer
from roomfor.views.plan.answer import PlanAnswer, plan_answer
from roomfor.views.queues.answer import Queues, queues_answer
from roomfor.views.status.answer import Status, status_answer
from roomfor.views.why.answer import Why, why_answer

_ANSWERS_KEPT = 200

Built = TypeVar("Built")


class Answers:
    def __init__(self, report: Report) -> None:
        self.report = report
        self._built: dict[Hashable, Any] = {}
        self._building = RLock()

    def ready(self, key: Hashable) -> Any | None:
        return self._built.get(key)

    def once(self, key: Hashable, build: Callable[[], Built]) -> Built:
        with self._building:
            built: Built = self._built[key] if key in self._built else build()
            if len(self._built) < _ANSWERS_KEPT:
                self._built[key] = built
            return built

    def status(self) -> Status:
        return self.once("status", lambda: status_answer(self.report))

    def why(self, who: str | None = None) -> Why:
        return self.once(("why", who), lambda: why_answer(self.report, who))

    def queues(self, name: str | None = None) -> Queues:
        return self.once(("queues", name), lambda: queues_answer(self.report, name))

    def plan(self, effort: Effort | None = None) -> PlanAnswer:
        """With no effort given, the loop's own plan."""
        report = self.report
        return self.once(
            ("plan", effort), lambda: plan_answer(decide(report.snapshot, effort, evidence=False) if effort else report)
        )

    def fit(
        self,
        resources: Sequence[str],
        count: int,
        selectors: Sequence[str],
        bundles: Sequence[str],
        strategy: str | None,
        tolerations: Sequence[str],
        queue: str | None,
    ) -> Fit:
        snapshot = self.report.snapshot
        work = in_queue(parse_request(resources, count, selectors, bundles, strategy, tolerations), queue, snapshot)
        return self.once(("fit", work), lambda: fit_answer(room_for(snapshot, work)))
