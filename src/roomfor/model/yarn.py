"""What only YARN has."""

from roomfor.model.constraints import ANYWHERE, Selector
from roomfor.model.record import Record
from roomfor.model.resources import NOTHING, Limits, Resources


class PartitionShare(Record, frozen=True):
    """What a queue may take of one partition of the nodes."""

    selector: Selector = ANYWHERE
    guarantee: Limits | None = None
    maximum: Limits | None = None
    used: Resources = NOTHING
    quotas: tuple[str, ...] = ()


class YarnQueue(Record, frozen=True):
    shares: tuple[PartitionShare, ...] = ()  # the first takes the requests that name no partition
    step: Resources = NOTHING  # every request is rounded up to a multiple of this, and to at least one
    ignored: tuple[str, ...] = ()  # resources that the scheduler does not count


NO_YARN_QUEUE = YarnQueue()
