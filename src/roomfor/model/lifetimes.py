"""How long work of one size has been seen to run."""

from roomfor.model.record import NonNegative, Record
from roomfor.model.resources import Resources


class Lifetimes(Record, frozen=True):
    resources: Resources  # none: work of any size, which stands for the sizes that have not been seen
    seconds: tuple[NonNegative, ...]  # a sample, each with the time for which a node boots and idles around it
