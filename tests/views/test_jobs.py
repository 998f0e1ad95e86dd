from roomfor.core.decide import decide
from roomfor.core.reporting.selection import Selection
from roomfor.views.jobs import jobs_answer
from tests.support import snapshot

CLUSTER = snapshot("""
nodes: [{name: a, resources: {GPU: 4}, available: {GPU: 1}, price: 8}, {name: b, resources: {GPU: 1}, available: {}}]
jobs: [{id: big, user: ann}, {id: unpriced, user: joanna}, {id: stuck, user: ann}]
holders: [{name: t, job: big, node: a, resources: {GPU: 3}, priority: 7}, {name: t, job: unpriced, node: b, resources: {GPU: 1}}]
demands: [{name: t, job: stuck, resources: {GPU: 4}, count: 2, waiting_seconds: 90}]
""")


def jobs(user=None, **options):
    return jobs_answer(decide(CLUSTER, "fast"), Selection(CLUSTER, user), **options).jobs


def test_a_job_has_what_it_holds_its_price_where_that_is_known_and_its_wait():
    assert [(job.id, job.holds, job.usd_per_hour, job.priority, job.waiting_seconds) for job in jobs(sort="-held")] == [
        ("big", {"GPU": 3}, 6, 7, None),
        ("unpriced", {"GPU": 1}, None, 0, None),
        ("stuck", {}, None, 0, 90),
    ]


def test_a_user_is_matched_whole():
    assert [job.id for job in jobs("ann", state="running")] == ["big"]
