"""How Slurm writes values. Each function raises ValueError for what it cannot read."""

import re
from collections import Counter
from datetime import datetime
from functools import lru_cache

from roomfor.model.gpu_models import GPU_MODEL
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT, Resources, countable
from roomfor.model.slurm import MIB

_NOT_SET = frozenset({"", "(null)", "N/A", "n/a", "None", '"None"', "NONE", "Unknown", "UNLIMITED", "INFINITE"})
_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,9})?)([KMGTP]?)", re.IGNORECASE)
_SECONDS_INTO_HOUR = {f":{second // 60:02}:{second % 60:02}": second for second in range(3600)}
_POWERS = "KMGTP"
_BRACKETED = re.compile(r"\([^()]*\)")
_GRES_PREFIX = re.compile(r"^gres[/:]")


def text(written: str) -> str:
    return "" if written in _NOT_SET else written


def names(written: str) -> tuple[str, ...]:
    return () if written in _NOT_SET or written == "ALL" else tuple(written.split(","))


def count(written: str) -> int:
    """From 8 or 4K. What is not set is 0."""
    return round(_size(written, "")) if text(written) else 0


def mebibytes(written: str) -> int:
    """From 4000, 4000M or 62.50G."""
    return round(_size(written, "M") / MIB) if text(written) else 0


def _size(written: str, default_unit: str) -> float:
    match = _SIZE.fullmatch(written)
    if match is None:
        raise ValueError(f"{written!r:.40} is not an amount")
    unit = match[2].upper() or default_unit
    return float(match[1]) * (1 << 10 * (_POWERS.index(unit) + 1) if unit else 1)


@lru_cache(maxsize=4096)
def seconds(written: str) -> int | None:
    """From a length of time such as 1-12:00:00, 12:00:00 or 30:00. A plain number is minutes."""
    if not text(written) or written in ("Partition_Limit", "NOT_SET", "INVALID"):
        return None
    days, _, clock = written.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    if len(parts) == 1:
        return parts[0] * 60
    return int(days or 0) * 86400 + sum(part * 60**place for place, part in enumerate(reversed(parts)))


@lru_cache(maxsize=4096)
def minutes(written: str) -> int | None:
    length = seconds(written)
    return None if length is None else (length + 59) // 60


def moment(written: str) -> float | None:
    """From seconds since 1970, or from Slurm's usual form, which has no zone and so is taken as local time."""
    if written in _NOT_SET:
        return None
    if written.isdecimal():
        return float(written) or None
    try:
        return _start_of_hour(written[:13]) + _SECONDS_INTO_HOUR[written[13:]]
    except (ValueError, KeyError):
        raise ValueError(f"{written!r:.40} is not a time in Slurm's usual form. Unset SLURM_TIME_FORMAT") from None


@lru_cache(maxsize=16384)  # a large listing has half a million times, and asking for the local zone is slow
def _start_of_hour(written: str) -> float:
    return datetime.strptime(written, "%Y-%m-%dT%H").timestamp()


def resource_name(tres: str) -> str:
    """GPU for gres/gpu, and GPU:a100 for gres/gpu:a100."""
    name = _GRES_PREFIX.sub("", tres)
    if name.startswith("gpu:"):
        return GPU_MODEL + name.removeprefix("gpu:")
    return {"cpu": CPU, "mem": MEMORY, "gpu": GPU}.get(name, name)


def amount(resource: str, written: str) -> int:
    return countable(resource, mebibytes(written) * MIB if resource == MEMORY else count(written) * UNIT)


@lru_cache(maxsize=4096)
def tres(written: str) -> Resources:
    """From cpu=8,mem=32G,node=1,gres/gpu=2,gres/gpu:a100=2, in which the two GPUs are named twice."""
    pairs = (part.partition("=") for part in names(written))
    amounts = {resource_name(name): amount(resource_name(name), value) for name, _, value in pairs}
    of_models = sum(value for name, value in amounts.items() if name.startswith(GPU_MODEL))
    return Resources({**amounts, GPU: max(amounts.get(GPU, 0), of_models)})


@lru_cache(maxsize=4096)
def gres(written: str) -> Resources:
    """From gpu:a100:8(S:0-1),mps:100 or gres/gpu=2. GRES that jobs do not use up are as good as endless."""
    amounts = Counter[str]()
    for entry in names(_BRACKETED.sub("", written.replace(":(null)", ""))):
        name, *rest = re.split("[:=]", _GRES_PREFIX.sub("", entry))
        number = count(rest.pop()) if rest and _SIZE.fullmatch(rest[-1]) else 1
        if "no_consume" in rest:
            rest.remove("no_consume")
            number = 1_000_000 if number else 0
        for resource in (name, f"{name}:{rest[0]}") if rest else (name,):
            amounts[resource_name(resource)] += countable(resource, number * UNIT)
    return Resources(amounts)
