"""What `fit` may be told of a Slurm job, beside its resources."""

import re
from dataclasses import astuple, dataclass
from math import ceil

from roomfor.errors import InputError
from roomfor.model.record import MAX_COUNT
from roomfor.model.slurm import Ask, Submitter, WaitingJob
from roomfor.parsing.spans import parse_span

_SBATCH_TIME = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,7})(?::([0-9]{1,7}))?(?::([0-9]{1,7}))?")


@dataclass(frozen=True, kw_only=True)
class SlurmTerms:
    """As they were typed."""

    time: str | None = None
    nodes: str | None = None
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    user: str | None = None

    def as_job(self) -> WaitingJob | None:
        if not any(astuple(self)):
            return None
        if self.nodes and not re.fullmatch("[1-9][0-9]{0,5}", self.nodes):
            raise InputError(f"The number of nodes is '{self.nodes:.40}', but must be from 1 to 999,999.")
        return WaitingJob(
            submitter=Submitter(self.user or "", self.account or "", self.qos or ""),
            partitions=(self.partition,) if self.partition else (),
            ask=Ask(nodes=int(self.nodes or 1)),
            minutes=_minutes(self.time) if self.time else None,
        )


def _minutes(written: str) -> int:
    """As sbatch reads it: 90 is minutes, 1:30 is minutes and seconds, and 1-12 is days and hours."""
    if clock := _SBATCH_TIME.fullmatch(written.strip()):
        days, first, second, third = (int(part or 0) for part in clock.groups())
        is_from_hours = clock[1] is not None or clock[4] is not None
        seconds: float | None = (
            days * 86400 + first * 3600 + second * 60 + third if is_from_hours else first * 60 + second
        )
    else:
        seconds = parse_span(written, needs_unit=True)
    if not seconds or seconds > MAX_COUNT:
        raise InputError(f"'{written:.40}' is not a time limit such as 90, 1:30:00, 2-00:00:00 or 1.5h.")
    return ceil(seconds / 60)
