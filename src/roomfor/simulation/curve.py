"""The bill against the wait: one config replayed at several values of `waiting_usd_per_hour`."""

import math
from collections.abc import Callable
from dataclasses import replace

from roomfor.core.scaling.policy import Policy
from roomfor.errors import InputError
from roomfor.simulation.replay import Outcome
from roomfor.simulation.summary import summarise
from roomfor.views.simulation import UNPACED, Curve, Point

# Of the mean price of a node. Below the first a spare seldom pays, and past the last few waits are left.
_MULTIPLES = (0, 3, 10, 30, 100, 300, 1000)
_NO_WAIT_SECONDS = 1.0
_DEAR = 2  # times the present bill. The curve ends there, unless a shorter wait was asked for
_SLACK = 1.02  # of the lowest bill, which a shorter wait is always taken to be worth
_AS_QUICK = 1.1  # of the shortest wait. No money is spent to come closer to it than this

REPLAYS = len(_MULTIPLES) + 1  # the last is without pacing


def check_prices(name: str, policy: Policy) -> None:
    for type_name, offering in policy.offerings.items():
        if offering.node_type.price is None and offering.node_type.max_workers != 0:
            raise InputError(f"{name}: --curve needs a price for every type. Add '{type_name}' under prices.")


def curve(
    name: str, policy: Policy, as_written: Outcome, replay: Callable[[Policy], Outcome], most_wait: float | None = None
) -> Curve:
    """Each point is the config with that setting, and without its cluster's idle time-out and `prefer`."""
    [written] = summarise([(name, as_written)]).runs
    if not written.usd:
        raise InputError(f"{name}: no task ran on a node that costs anything, so there is no curve to draw.")
    learning = replace(
        policy,
        prefer="cost",
        learns_idle_timeout=True,
        idle_timeout_is_written=False,
        idle_timeout_minutes=policy.default_idle_timeout_minutes,
    )

    def point_of(tried: Policy) -> Point | None:
        """None if it did not run the same work, as may happen under a tight cap."""
        [run] = [written] if tried == policy else summarise([(name, replay(tried))]).runs
        if run.tasks != written.tasks:
            return None
        return Point(tried.waiting_usd_per_hour or 0.0, run.usd or 0, run.wait_seconds["mean"], run.wait_seconds["p95"])

    points = []
    for multiple in _MULTIPLES:
        worth = _round(multiple * written.usd / written.node_hours)
        if point := point_of(replace(learning, waiting_usd_per_hour=worth or None)):
            points.append(point)
            wait, is_dear = point.mean_wait_seconds, point.usd > _DEAR * written.usd
            if wait < _NO_WAIT_SECONDS or (is_dear and (most_wait is None or wait <= most_wait)):
                break
    # Spare nodes are launched at the same pace as any others, so they do little against a wait that the pace causes.
    unpaced, as_it_waits = None, written.wait_seconds["mean"]
    if policy.upscaling_speed is not None and policy.upscaling_speed < UNPACED:
        quicker = point_of(replace(policy, upscaling_speed=UNPACED))
        unpaced = quicker if quicker and _AS_QUICK * quicker.mean_wait_seconds < as_it_waits else None
    has = {"the cluster's idle time-out": policy.idle_timeout_is_written, "`prefer: speed`": policy.prefer == "speed"}
    to_remove = [setting for setting, is_there in has.items() if is_there]
    return Curve(name, points, _choice(points, written.usd, most_wait), most_wait, to_remove, unpaced)


def _choice(points: list[Point], written_usd: float, most_wait: float | None) -> float | None:
    """The cheapest that waits no longer than was asked, or else about as little as today's bill allows."""
    if most_wait is None:
        most_usd = max(written_usd, _SLACK * min((point.usd for point in points), default=0))
        points = [point for point in points if point.usd <= most_usd]
        most_wait = _AS_QUICK * min((point.mean_wait_seconds for point in points), default=0)
    able = [(point.usd, point.waiting_usd_per_hour) for point in points if point.mean_wait_seconds <= most_wait]
    return min(able)[1] if able else None


def _round(usd: float) -> float:
    """To one digit, which is all that anybody knows of what waiting is worth."""
    return round(usd, -math.floor(math.log10(usd))) if usd else 0.0
