"""Operators' controls, which are kept in the GCS so that every scaler and every reader sees the same."""

from collections.abc import Iterable

import msgspec

from roomfor.clients.ray.gcs import Gcs
from roomfor.errors import SourceError
from roomfor.model.controls import Control

FORMAT_VERSION = 1
CLOSED_BY_US = "closed (roomfor)"  # Ray gives this as the cause of the node's death, which is then no failure
_KEY = "roomfor_controls"


class _Stored(msgspec.Struct):
    version: int
    controls: tuple[Control, ...]


def read_controls(gcs: Gcs) -> tuple[Control, ...] | None:
    """None if this head has never been given any. Those that have run out are included."""
    if not (stored := gcs.get(_KEY)):
        return None
    try:
        return msgspec.json.decode(stored, type=_Stored).controls
    except msgspec.MsgspecError as error:  # going on without them could undo a pause
        raise SourceError(f"Cannot read the operators' controls in Ray: {error}. Upgrade roomfor.") from error


def write_controls(gcs: Gcs, controls: Iterable[Control]) -> None:
    gcs.put(_KEY, msgspec.json.encode(_Stored(FORMAT_VERSION, tuple(controls))))
