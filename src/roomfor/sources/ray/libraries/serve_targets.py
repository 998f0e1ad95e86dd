"""How many replicas Serve wants of each deployment, from its controller's checkpoint.

The checkpoint is a pickle, and loading one runs code. It is only scanned here, as a row of strings and numbers.
"""

import pickletools
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

_PUTS = ("PUT", "BINPUT", "LONG_BINPUT")
_GETS = ("GET", "BINGET", "LONG_BINGET")
_OTHER = object()


class Target(NamedTuple):
    replicas: int
    autoscaling: bool = False
    min_replicas: int = 0


def read_targets(checkpoint: bytes) -> dict[str, Target]:
    """By APP/DEPLOYMENT. Empty if the checkpoint is not laid out as expected."""
    targets: dict[str, Target] = {}
    recent: deque[object] = deque([_OTHER] * 4, maxlen=4)
    deployment: str | None = None
    settings: dict[object, object] = {}
    try:
        for value in _values(checkpoint):
            recent.append(value)
            if deployment is None:
                if (recent[0], recent[2]) == ("name", "app_name"):
                    deployment, settings = f"{recent[3]}/{recent[1]}", {}
            elif recent[2] in ("autoscaling_config", "min_replicas"):
                settings.setdefault(recent[2], value)
            elif recent[2] == "target_num_replicas" and isinstance(value, int):
                least = settings.get("min_replicas")
                autoscaling = settings.get("autoscaling_config") is not None
                targets[deployment] = Target(value, autoscaling, least if isinstance(least, int) else 0)
                deployment = None
    except ValueError:
        return {}
    return targets


def _values(pickled: bytes) -> Iterator[object]:
    """What each instruction pushes, if it is a plain value. A string that occurred before is only referred to."""
    memo: dict[object, object] = {}
    last: object = _OTHER
    for instruction, argument, _ in pickletools.genops(pickled):
        if instruction.name == "MEMOIZE":
            memo[len(memo)] = last
        elif instruction.name in _PUTS:
            memo[argument] = last
        elif instruction.name != "FRAME":
            if instruction.name in _GETS:
                last = memo.get(argument, _OTHER)
            elif instruction.name == "NONE":
                last = None
            else:
                last = argument if isinstance(argument, str | int) else _OTHER
            yield last
