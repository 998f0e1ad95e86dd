"""Pieces of GPUs on devices. Like Ray, fill the fullest device that has room, which keeps whole ones free."""

from collections.abc import Iterable

import numpy as np

from roomfor.core.placement.node_table import Ints
from roomfor.model.resources import Amount


def left_on_node(devices: Iterable[Amount], size: Amount, pieces: int) -> list[Amount]:
    """What is free on each device after so many pieces of one size."""
    left = sorted(devices)
    for index, free in enumerate(left):
        if free >= size:
            taken = min(pieces, free // size)
            left[index], pieces = free - taken * size, pieces - taken
            if not pieces:
                break
    return left


def left_on_nodes(devices: Ints, size: Amount, pieces: Ints) -> Ints:
    """`left_on_node`, with a row for each of many nodes."""
    devices = np.sort(devices, axis=1)
    fit = devices // size
    left: Ints = devices - size * np.clip(pieces[:, None] - (fit.cumsum(axis=1) - fit), 0, fit)
    return left
