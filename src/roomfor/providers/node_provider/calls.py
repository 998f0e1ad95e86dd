"""Calls into a NodeProvider, which may take minutes and may raise anything."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ray.autoscaler.node_launch_exception import NodeLaunchException

WAIT_SECONDS = 3.0  # how long a round waits for one. After that, a later round looks again


def in_background(call: Callable[[], Any]) -> Future[Any]:
    """Not in an executor, whose threads would keep `autoscale` from stopping."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:  # some providers call sys.exit
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def cause(error: BaseException) -> str:
    if isinstance(error, NodeLaunchException):
        return f"{error.category}: {error.description}"[:300]
    return " ".join(f"{type(error).__name__}: {error}".split())[:300].rstrip(".")
