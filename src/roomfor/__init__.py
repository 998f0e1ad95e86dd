"""What a cluster has, why a job is waiting, and the cheapest nodes that would start it.

The names in `__all__` are the Python API. The packages below this one are internal, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from roomfor.errors import InputError, RoomforError

if TYPE_CHECKING:
    from roomfor.api import (
        Cost,
        Fit,
        Jobs,
        Plan,
        Queues,
        Source,
        Status,
        Why,
        cost,
        fit,
        jobs,
        plan,
        queues,
        status,
        to_dict,
        why,
    )

__all__ = [
    "Cost",
    "Fit",
    "InputError",
    "Jobs",
    "Plan",
    "Queues",
    "RoomforError",
    "Source",
    "Status",
    "Why",
    "cost",
    "fit",
    "jobs",
    "plan",
    "queues",
    "status",
    "to_dict",
    "why",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    """The API loads on first use, so that the command line and the agent start without it."""
    if name not in __all__:
        raise AttributeError(f"module 'roomfor' has no attribute {name!r}")
    return getattr(import_module("roomfor.api"), name)
