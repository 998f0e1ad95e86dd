"""What `pause`, `resume`, `drain` and `keep` do: they leave an order in Ray, which the scaler reads each round."""

import getpass
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from roomfor.core.disruption.harm import harms_of_closing
from roomfor.core.scaling.overlay import AUTOSCALER
from roomfor.errors import InputError, RoomforError
from roomfor.model.controls import Control, Order, in_force
from roomfor.model.nodes import Node, NodeState
from roomfor.sources.ray.reading.version import RayVersion
from roomfor.sources.ray.scaling.controls import read_controls, write_controls
from roomfor.sources.ray.source import RaySource
from roomfor.spelling import near_spelling
from roomfor.views.controls import describe_control, describe_harm, describe_lifting

MAX_REASON = 500  # characters
_ATTEMPTS = 3


class Steering:
    """Each method returns the lines to print."""

    def __init__(self, source: RaySource) -> None:
        self._gcs, self._snapshot = source.gcs, source.observe(names=True)

    def pause(self, orders: Sequence[Order], seconds: float | None, reason: str | None) -> list[str]:
        return self._give([_control(order, seconds, reason) for order in orders])

    def resume(self, orders: Sequence[Order]) -> list[str]:
        return self._lift(lambda control: control.order in orders) or ["Nothing was paused."]

    def keep(self, name: str, seconds: float | None, reason: str | None) -> list[str]:
        node = self._worker(name)
        if node.state is NodeState.DRAINING or any(each.names(node) for each in self._snapshot.ordered("drain")):
            raise InputError(f"{node.name} is being drained, and Ray cannot undo that.")
        return self._give([_control("keep", seconds, reason, node=node.instance_id or node.name)])

    def release(self, name: str) -> list[str]:
        if any(control.node == name for control in self._snapshot.ordered("keep")):  # even if its node has died
            return self._lift(lambda control: control.order == "keep" and control.node == name)
        node = self._worker(name)
        return self._lift(lambda control: control.order == "keep" and control.names(node)) or [f"{name} was not kept."]

    def drain(self, name: str, reason: str | None, *, force: bool) -> list[str]:
        node = self._worker(name)
        if node.id is None:
            raise InputError(f"{node.name} has not joined Ray yet, so there is nothing to drain.")
        if self._snapshot.autoscaler == AUTOSCALER and node not in self._snapshot.workers:
            raise InputError(f"{node.name} is not one of the scaler's machines, so it would not be removed.")
        if any(each.names(node) for each in self._snapshot.ordered("keep")):
            raise InputError(f"{node.name} is kept. Run `roomfor keep {node.name} --release` first.")
        harms = list(harms_of_closing(self._snapshot, node, moves_replicas=RayVersion.of(self._gcs).moves_replicas))
        if harms and not force:
            listed = "".join(f"\n  - {describe_harm(harm)}" for harm in harms)
            raise InputError(
                f"A drain cannot be undone, and on {node.name} it may do harm:{listed}\nAdd --force to go on."
            )
        control = _control("drain", None, reason, node=node.instance_id or node.name, node_id=node.id)
        return [*self._give([control]), "New work that is pinned to it will fail."]

    def _worker(self, name: str) -> Node:
        nodes = self._snapshot.nodes
        found = [node for node in nodes if name in (node.name, node.instance_id, node.id)]
        found = found or [node for node in nodes if node.address == name]
        if len(found) > 1:
            raise InputError(f"Several nodes are at {name}. Name one of: {', '.join(node.name for node in found)}.")
        if not found:
            advice = near_spelling(name, [node.name for node in nodes]) or " `roomfor status -v` lists them."
            raise InputError(f"No node is called '{name}'.{advice}")
        if found[0].head:
            raise InputError(f"{name} is the head, which is never removed.")
        return found[0]

    def _give(self, given: Sequence[Control]) -> list[str]:
        replaced = {(control.order, control.node) for control in given}
        self._change(lambda control: (control.order, control.node) in replaced, given)
        return [*map(describe_control, given), *self._notes()]

    def _lift(self, lifted: Callable[[Control], bool]) -> list[str]:
        gone = [control for control in self._snapshot.controls or () if lifted(control)]
        self._change(lifted, ())
        return list(map(describe_lifting, gone))

    def _change(self, dropped: Callable[[Control], bool], added: Sequence[Control]) -> None:
        """The GCS has no transactions, so the change is read back, in case another operator wrote at the same time."""
        for _ in range(_ATTEMPTS):
            earlier = in_force(read_controls(self._gcs) or (), time.time())
            wanted = (*(each for each in earlier if not dropped(each) and not self._is_carried_out(each)), *added)
            write_controls(self._gcs, wanted)
            if read_controls(self._gcs) == wanted:
                return
        raise RoomforError("Someone else is changing the controls. See `roomfor status`, and try again.")

    def _is_carried_out(self, control: Control) -> bool:
        return control.order == "drain" and not any(map(control.names, self._snapshot.nodes))

    def _notes(self) -> Iterator[str]:
        if self._snapshot.autoscaler != AUTOSCALER:
            yield "No `roomfor autoscale` is reporting to this Ray. The order takes effect when one starts."


def _control(
    order: Order, seconds: float | None, reason: str | None, node: str | None = None, node_id: str | None = None
) -> Control:
    if len(reason or "") > MAX_REASON:
        raise InputError(f"A reason may have at most {MAX_REASON} characters.")
    now, user = time.time(), None
    with suppress(KeyError, OSError):  # a container may run under an id that has no name
        user = getpass.getuser()
    return Control(order, node, node_id, reason, user, now, None if seconds is None else now + seconds)
