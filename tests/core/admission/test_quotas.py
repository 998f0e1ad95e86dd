import pytest

from roomfor.core.admission.quotas import QuotaUsage
from roomfor.model.queues import Quota
from roomfor.model.resources import Limits, Resources
from roomfor.model.work import Demand

THREE_CPUS = Demand("work", Resources.parse({"CPU": 3}), quotas=("q",))


def usage(limit, used=0, **rules):
    return QuotaUsage([Quota("q", Limits.parse({"CPU": limit}), used=Resources.parse({"CPU": used}), **rules)])


@pytest.mark.parametrize(
    ("quotas", "copies"),
    [
        (usage(10, used=2), 2),
        (usage(10, used=2, overshoots=True), 3),
        (usage(1, overshoots=True), 1),
        (usage(3, per_request=True), 9),
        (usage(2, per_request=True), 0),
    ],
)
def test_copies_are_admitted_by_the_rule_of_their_quota(quotas, copies):
    assert quotas.admits(THREE_CPUS, 9) == copies


def test_a_charge_on_a_fork_leaves_the_original_alone():
    original = usage(4)
    fork = original.fork()
    fork.charge(THREE_CPUS, 1)
    assert [short.numbers() for _, short in fork.shortfalls(THREE_CPUS)] == [{"CPU": 2}]
    assert original.admits(THREE_CPUS, 9) == 1
