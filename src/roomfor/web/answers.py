"""One round's report, with each answer built from it at most once, however many readers ask."""

from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import Any, TypeVar

import msgspec

from roomfor.core.decide import Report, decide_about
from roomfor.core.explain.lookup import look_up
from roomfor.core.plan.result import Effort
from roomfor.model.holders import Job
from roomfor.parsing.requests import parse_request
from roomfor.sources import snapshot_file
from roomfor.views.controls import control_entries
from roomfor.views.fit import Fit
from roomfor.views.plan.answer import PlanAnswer, plan_answer
from roomfor.views.queues.answer import Queues, queues_answer
from roomfor.views.status.answer import Status, status_answer
from roomfor.views.why.answer import Why, why_answer
from roomfor.web import what_if

_ANSWERS_KEPT = 200  # of those that depend on what a reader typed

Built = TypeVar("Built")


class Answers:
    def __init__(self, report: Report, workers: what_if.Workers) -> None:
        self.report, self._workers = report, workers
        self._built: dict[Hashable, Any] = {}
        self._building: dict[Hashable, Lock] = {}

    def ready(self, key: Hashable) -> Any | None:
        return self._built.get(key)

    def once(self, key: Hashable, build: Callable[[], Built]) -> Built:
        """A key that is a plain string is always kept. Each key has its own lock, so no answer waits for another."""
        with self._building.setdefault(key, Lock()):
            try:
                built: Built = self._built[key] if key in self._built else build()
                if isinstance(key, str) or len(self._built) < _ANSWERS_KEPT:
                    self._built[key] = built
            finally:
                self._building.pop(key, None)
            return built

    def jobs(self) -> dict[str, Job]:
        return self.once("jobs", lambda: {job.id: job for job in self.report.snapshot.jobs})

    def scaler(self) -> str | None:
        snapshot = self.report.snapshot
        on_kubernetes = snapshot.kubernetes.autoscaling
        return snapshot.autoscaler or (on_kubernetes.autoscaler if on_kubernetes else None)

    def status(self) -> Status:
        return self.once("status", lambda: status_answer(self.report))

    def why(self, who: str | None = None) -> Why:
        return self.once("why" if who is None else ("why", who), lambda: why_answer(self.about(who), who))

    def about(self, who: str | None) -> Report:
        """With all the evidence for what `who` names. Where much waits, the loop's own report leaves some out."""
        report = self.report
        if who is None:
            return report
        named = look_up(report.snapshot, who).work
        is_whole = report.evidence is True and not any(
            each.remedies_skipped for each in report.verdicts if each.work in named
        )
        return report if is_whole or not named else decide_about(report.snapshot, who)

    def pauses(self) -> list[str]:
        """What an operator has paused, which every page says at its top."""
        snapshot = self.report.snapshot
        return self.once("pauses", lambda: [each.message for each in control_entries(snapshot) if each.node is None])

    def besides_pauses(self, warnings: Sequence[str]) -> list[str]:
        return [each for each in warnings if each not in self.pauses()]

    def queues(self, name: str | None = None) -> Queues:
        return self.once("queues" if name is None else ("queues", name), lambda: queues_answer(self.report, name))

    def plan(self, effort: Effort | None = None) -> PlanAnswer:
        """With no effort given, the loop's own plan."""
        if effort is None:
            return self.once("plan", lambda: plan_answer(self.report))
        return self.once(f"{effort} plan", lambda: self._workers.ask(self.snapshot_json(), what_if.plan, effort))

    def fit(self, request: what_if.TypedRequest, queue: str | None, priority: str | None) -> Fit:
        work = parse_request(*request)  # bad input is refused here, at once
        return self.once(
            ("fit", work, queue, priority),
            lambda: self._workers.ask(self.snapshot_json(), what_if.fit, request, queue, priority),
        )

    def snapshot_json(self) -> bytes:
        return self.once("snapshot", lambda: msgspec.json.encode(snapshot_file.to_plain(self.report.snapshot)))
