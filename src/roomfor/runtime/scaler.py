"""Carries out what the pure step chooses: the journal first, then the provider or the scheduler."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from roomfor.core.decide import Report
from roomfor.core.scaling.decisions import Decision, Kind
from roomfor.core.scaling.fleet import Action, Close, Drain, Fleet, Launch, Launched, Refused, Unknown
from roomfor.core.scaling.outcomes import intend, note_drain, note_launch
from roomfor.core.scaling.policy import Policy
from roomfor.core.scaling.state import ScalerState
from roomfor.core.scaling.step import Step, as_remembered, step
from roomfor.core.scaling.tracking import match
from roomfor.errors import RoomforError
from roomfor.model.controls import Control, in_force
from roomfor.model.nodes import Node, NodeState
from roomfor.model.snapshot import Snapshot
from roomfor.providers.base import Provider, ProviderError
from roomfor.providers.masked import MaskedProvider
from roomfor.runtime.leader import Leader
from roomfor.storage.journal import Journal, JournalError, JournalUnavailableError
from roomfor.views.controls import describe_control, describe_lifting


class Scheduler(Protocol):
    """Each call may raise `SourceError`."""

    def drain(self, node_id: str) -> str | None:
        """The scheduler's reason, if it refuses."""

    def close_node(self, node_id: str) -> str | None:
        """Likewise."""

    def nodes(self) -> Sequence[Node]: ...

    def rival(self) -> str | None: ...

    def report(self, snapshot: Snapshot) -> None: ...

    def restore(self, controls: Sequence[Control]) -> None: ...


class Edits(Protocol):
    """A config that may change."""

    @property
    def warnings(self) -> tuple[str, ...]: ...

    @property
    def policy(self) -> Policy: ...

    def look(self, now: float) -> list[Decision]: ...


@dataclass(frozen=True, slots=True)
class RoundResult:
    report: Report
    decisions: tuple[Decision, ...] = ()
    error: str | None = None
    standby: str | None = None  # who leads instead


class Scaler:
    """Without a `leader` it is a dry run, which changes nothing."""

    def __init__(
        self,
        policy: Policy,
        provider: Provider,
        scheduler: Scheduler,
        journal: Journal,
        leader: Leader | None,
        clock: Callable[[], float] = time.time,
        edits: Edits | None = None,
    ) -> None:
        self._policy, self._provider, self._scheduler = policy, MaskedProvider(provider), scheduler
        self._journal, self._leader, self._clock, self._edits = journal, leader, clock, edits
        self._state = ScalerState()
        with suppress(JournalUnavailableError):  # each round tries again
            self._state = journal.load()
        self._journal_is_read = False  # since another could last have led
        self._standby: str | None = None
        self._controls = in_force(self._state.controls, clock())  # which an earlier run has logged
        self._standing: set[object] = set()
        self._decisions: list[Decision] = []
        self._errors: list[str] = []

    def round(self, snapshot: Snapshot) -> RoundResult:
        self._decisions, self._errors = [], []
        if self._edits is not None:
            self._decisions += self._edits.look(self._clock())
            self._policy = self._edits.policy
            snapshot = replace(snapshot, warnings=(*snapshot.warnings, *self._edits.warnings))
        fleet = self._fleet()
        leading = self._leading(fleet)
        chosen = step(snapshot, fleet, self._state, self._policy, self._clock())
        self._state = chosen.state
        self._follow_controls(chosen.report.snapshot)
        dry_run = self._leader is None
        if self._standby is None:  # or the leader's news would be logged and counted twice
            self._decisions += [replace(each, dry_run=dry_run and each.kind == "adopted") for each in chosen.seen]
        if dry_run:
            imagined = [replace(each, dry_run=True) for _, reasons in chosen.actions for each in reasons]
            self._say_once([*imagined, *chosen.waits])
        elif leading:
            self._say_once(chosen.waits)
            self._act(chosen, snapshot)
        return RoundResult(chosen.report, tuple(self._decisions), next(iter(self._errors), None), self._standby)

    def _leading(self, fleet: Fleet | None) -> bool:
        if self._leader is None:
            return False
        try:
            self._follow_leader(self._leader.other())
            if self._standby is not None:
                self._journal_is_read = False
                return False
            if rival := (fleet.rival if fleet else None) or self._scheduler.rival():
                raise RoomforError(rival)
            if not self._journal_is_read:
                self._state, self._journal_is_read = self._journal.load(), True
        except RoomforError as error:
            self._errors.append(str(error))
            return isinstance(error, JournalUnavailableError)  # removals need no journal
        return True

    def _follow_leader(self, standby: str | None) -> None:
        if standby != self._standby:
            kind: Kind = "standby" if standby else "leading"
            self._decisions.append(Decision(self._clock(), kind, reason=standby or "Taking the lead"))
        self._standby = standby

    def _follow_controls(self, snapshot: Snapshot) -> None:
        earlier, self._controls = self._controls, snapshot.controls or ()
        given = [describe_control(each) for each in self._controls if each not in earlier]
        still = {(each.order, each.node) for each in self._controls}
        ended = (each for each in earlier if (each.order, each.node) not in still and each.order != "drain")
        self._decisions += [
            Decision(self._clock(), "control", reason=said) for said in (*given, *map(describe_lifting, ended))
        ]

    def _fleet(self) -> Fleet | None:
        try:
            return self._provider.fleet()
        except ProviderError as error:
            self._errors.append(str(error))
            return None

    def _act(self, chosen: Step, observed: Snapshot) -> None:
        self._save(self._state)
        if observed.controls is None and self._state.controls:  # the head has restarted, and lost them
            self._guarded(self._scheduler.restore, self._state.controls)
        for action, reasons in chosen.actions:
            self._guarded(self._carry_out, action, reasons)
        nodes, machines = chosen.report.snapshot.nodes, self._state.machines
        booting = [node.instance_id for node in nodes if node.state is NodeState.STARTING]
        self._guarded(self._provider.tend, [machines[each].instance for each in booting if each in machines])
        latest = chosen.report.snapshot
        if chosen.actions:  # so that readers see the launches of this round
            latest = replace(
                as_remembered(observed, self._state, self._policy, self._clock()),
                demands=latest.demands,
                lifetimes=latest.lifetimes,
            )
        self._guarded(self._scheduler.report, latest)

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
        elif isinstance(action, Drain | Close):
            if self._begin(action, reasons):
                self._drain(action)
        # A late node may have joined since the snapshot was taken.
        elif not match(self._usable_nodes(), action.instances) and self._begin(action, reasons):
            self._provider.terminate(action.instances)

    def _usable_nodes(self) -> list[Node]:
        return [node for node in self._scheduler.nodes() if node.usable]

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

    def _drain(self, drain: Drain | Close) -> None:
        ask = self._scheduler.drain if isinstance(drain, Drain) else self._scheduler.close_node
        refusals = {machine: reason for machine, node in drain.nodes if (reason := ask(node))}
        self._state, decisions, _ = note_drain(self._state, refusals, self._clock())
        self._decisions += decisions
        self._save(self._state)

    def _save(self, state: ScalerState) -> bool:
        if not self._journal_is_read:  # it may know of launches that we do not, so it must not be overwritten
            return False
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
