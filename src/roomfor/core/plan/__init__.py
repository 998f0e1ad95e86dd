"""The cheapest launches that start the waiting work."""

from roomfor.core.plan.planner import plan_capacity
from roomfor.core.plan.result import Effort, Plan

__all__ = ["Effort", "Plan", "plan_capacity"]
