"""Asking `fit` with the file that would be submitted."""

from msgspec.structs import replace

from roomfor.core.reporting.room_for import in_queue, room_for
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.parsing import sbatch
from roomfor.parsing.slurm_terms import SlurmTerms
from roomfor.runtime.sources import SourceChoice
from roomfor.sources.kubernetes.workloads import unsubmitted
from roomfor.views import words
from roomfor.views.fit import Fit, fit_answer


class JobFile:
    def __init__(self, path: str, terms: SlurmTerms, choice: SourceChoice) -> None:
        document, self._choice = Document.read(path), choice
        self._name, text = document.name, document.data.decode()
        self._job = sbatch.read(text, self._name, terms) if sbatch.is_script(text) else unsubmitted.read(document)

    def fit(self, snapshot: Snapshot, queue: str | None, priority: str | None) -> tuple[Fit, bool]:
        """Also whether there is room, as far as that can be checked. A queue or priority replaces the file's."""
        job, may_help = self._job, []
        if isinstance(job, sbatch.Script):
            self._require(snapshot, "an sbatch script", SchedulerName.SLURM)
            may_hinder, may_help = job.may_hinder, job.may_help
        else:
            self._require(snapshot, "a Kubernetes manifest", SchedulerName.KUBERNETES, SchedulerName.KUEUE)
            may_hinder, priority = list(job.unchecked), priority or job.priority_class
            if queue is None:
                namespace = job.namespace or self._usual_namespace()
                queue = _queue_of(job, namespace, snapshot)
                may_hinder += [f"the namespace {namespace}, which was not read"] * (queue is None)
        answer = fit_answer(room_for(snapshot, in_queue(job.work, queue, snapshot, priority)))
        if doubts := may_hinder if answer else may_help:
            warning = f"The answer would be {answer.answer}, but leaves out {words.listed(doubts, most=8)}."
            return replace(answer, answer="unknown", uncertain=True, warnings=[*answer.warnings, warning]), bool(answer)
        return answer, bool(answer)

    def _require(self, snapshot: Snapshot, what: str, *schedulers: SchedulerName) -> None:
        if snapshot.scheduler not in schedulers:
            raise InputError(f"{self._name} is {what}, but this cluster's scheduler is {snapshot.scheduler}.")

    def _usual_namespace(self) -> str:
        choice = self._choice
        if len(choice.chosen_namespaces) == 1:
            return choice.chosen_namespaces[0]
        if choice.wants_kubernetes:
            from roomfor.clients.kubernetes.kubeconfig import find_target

            return find_target(choice.context, choice.kubeconfig).namespace
        return "default"


def _queue_of(job: unsubmitted.Unsubmitted, namespace: str, snapshot: Snapshot) -> str | None:
    kinds = {queue.name: queue.kind for queue in snapshot.queues}
    # Kueue gives a job that names no queue to its namespace's LocalQueue called default, if there is one.
    if job.local_queue or kinds.get(f"{namespace}/default") == "LocalQueue":
        return f"{namespace}/{job.local_queue or 'default'}"
    return next((name for name in (f"namespace:{namespace}", namespace) if kinds.get(name) == "namespace"), None)
