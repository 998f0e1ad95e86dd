"""Carries out what the pure step chooses: the journal first, then the provider or the scheduler."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from roomfor.core.decide import Report
from roomfor.core.scaling.decisions import Decision
from roomfor.core.scaling.fleet import Action, Drain, Fleet, Launch, Launched, Refused, Unknown
from roomfor.core.scaling.outcomes import intend, note_drain, note_launch
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import ScalerState
from roomfor.core.scaling.step import Step, as_remembered, step
from roomfor.core.scaling.tracking import match
from roomfor.errors import RoomforError
from roomfor.model.nodes import Node, NodeState
from roomfor.model.snapshot import Snapshot
from roomfor.providers.base import Provider, ProviderError
from roomfor.runtime.leader import Leader
from roomfor.storage.journal import Journal, JournalError


class Control(Protocol):
    """The scheduler's side. Each call may raise `SourceError`."""

    def drain(self, node_id: str) -> str | None:
        """The scheduler's reason, if it refuses."""

    def nodes(self) -> Sequence[Node]: ...

    def rival(self) -> str | None: ...

    def report(self, snapshot: Snapshot) -> None: ...


@dataclass(frozen=True, slots=True)
class RoundResult:
    report: Report
    decisions: tuple[Decision, ...] = ()
    error: str | None = None


class Scaler:
    """Without a `leader` it is a dry run, which changes nothing."""

    def __init__(
        self,
        policy: Policy,
        provider: Provider,
        control: Control,
        journal: Journal,
        leader: Leader | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._policy, self._provider, self._control = policy, provider, control
        self._journal, self._leader, self._clock = journal, leader, clock
        self._state = journal.load()
        self._following = True  # another may have led since the state was loaded
        self._standing: set[object] = set()
        self._decisions: list[Decision] = []
        self._errors: list[str] = []

    def round(self, snapshot: Snapshot) -> RoundResult:
        self._decisions, self._errors = [], []
        fleet = self._fleet()
        leading = self._leading(fleet)
        chosen = step(snapshot, fleet, self._state, self._policy, self._clock())
        self._state = chosen.state
        dry_run = self._leader is None
        self._decisions += [replace(each, dry_run=dry_run and each.kind == "adopted") for each in chosen.seen]
        if dry_run:
            imagined = [replace(each, dry_run=True) for _, reasons in chosen.actions for each in reasons]
            self._say_once([*imagined, *chosen.waits])
        elif leading:
            self._say_once(chosen.waits)
            self._act(chosen, snapshot)
        return RoundResult(chosen.report, tuple(self._decisions), next(iter(self._errors), None))

    def _leading(self, fleet: Fleet | None) -> bool:
        if self._leader is None:
            return False
        try:
            if (obstacle := self._leader.other()) is not None:
                self._following = True
            elif (obstacle := (fleet.rival if fleet else None) or self._control.rival()) is None and self._following:
                self._state, self._following = self._journal.load(), False
        except RoomforError as error:
            obstacle = str(error)
        if obstacle is not None:
            self._errors.append(obstacle)
        return obstacle is None

    def _fleet(self) -> Fleet | None:
        try:
            return self._provider.fleet()
        except ProviderError as error:
            self._errors.append(str(error))
            return None

    def _act(self, chosen: Step, observed: Snapshot) -> None:
        self._save(self._state)
        for action, reasons in chosen.actions:
            self._guarded(self._carry_out, action, reasons)
        nodes, machines = chosen.report.snapshot.nodes, self._state.machines
        booting = [node.instance_id for node in nodes if node.state is NodeState.STARTING]
        self._guarded(self._provider.tend, [machines[each].instance for each in booting if each in machines])
        after = as_remembered(observed, self._state, self._policy, self._clock()) if chosen.actions else None
        self._guarded(self._control.report, after or chosen.report.snapshot)

    def _guarded(self, call: Callable[..., None], *arguments: object) -> None:
        try:
            call(*arguments)
        except RoomforError as error:
            self._errors.append(str(error))

    def _carry_out(self, action: Action, reasons: Sequence[Decision]) -> None:
        if isinstance(action, Launch):
            launch: Launch | None = action
            while launch is not None and self._begin(launch, reasons):
                launch, reasons = self._launch(launch), ()
        elif isinstance(action, Drain):
            if self._begin(action, reasons):
                self._drain(action)
        # A late node may have joined since the snapshot was taken.
        elif not match(self._usable_nodes(), action.instances) and self._begin(action, reasons):
            self._provider.terminate(action.instances)

    def _usable_nodes(self) -> list[Node]:
        return [node for node in self._control.nodes() if node.usable]

    def _begin(self, action: Action, reasons: Sequence[Decision]) -> bool:
        if self._leader is None or self._leader.other() is not None:  # the lead may have passed during earlier calls
            return False
        intended = intend(self._state, action, self._clock())
        # The scheduler and the provider remember a removal, so a full disk need not keep a bill running.
        if not self._save(intended) and isinstance(action, Launch):
            return False
        self._state = intended
        self._decisions += reasons
        return True

    def _launch(self, launch: Launch) -> Launch | None:
        outcome: Launched | Refused | Unknown
        try:
            outcome = self._provider.launch(launch)
        except ProviderError as error:
            outcome = Unknown(str(error))
        self._state, decisions, rest = note_launch(self._state, launch, outcome, self._policy, self._clock())
        self._decisions += decisions
        self._save(self._state)
        return rest

    def _drain(self, drain: Drain) -> None:
        refusals = {machine: reason for machine, node in drain.nodes if (reason := self._control.drain(node))}
        self._state, decisions, _ = note_drain(self._state, refusals, self._clock())
        self._decisions += decisions
        self._save(self._state)

    def _save(self, state: ScalerState) -> bool:
        try:
            self._journal.save(state)
        except JournalError as error:
            self._errors.append(str(error))
            return False
        return True

    def _say_once(self, standing: Iterable[Decision]) -> None:
        """These come again every round for as long as their cause lasts."""
        earlier, self._standing = self._standing, set()
        for each in standing:
            count = each.count if each.kind == "launch" else None
            key = (each.kind, each.type, count, each.nodes, each.reason, tuple(name for name, _ in each.work))
            if key not in earlier and key not in self._standing:
                self._decisions.append(each)
            self._standing.add(key)
