"""Which packers to try for each effort, and which result to keep."""

from roomfor.core.plan.first_fit import first_fit, shrink
from roomfor.core.plan.problem import Packing, Problem
from roomfor.core.plan.result import Effort


def pack(problem: Problem, effort: Effort) -> Packing:
    return shrink(problem, first_fit(problem))
