from roomfor.core.decide import decide
from roomfor.core.reporting.news import News
from roomfor.runtime.preemptions import preempted
from tests.support import snapshot

NODE = "nodes: [{name: w, resources: {GPU: 1}, available: {}}]\njobs: [{id: j, user: ann}]\n"
WAITS, TOO_LARGE = (NODE + f"demands: [{{name: a, job: j, resources: {{GPU: {gpus}}}}}]" for gpus in (1, 2))
RUNS = NODE + "holders: [{name: a, job: j, node: w, resources: {GPU: 1}}]"


def told(news, *moments):
    """The minute and kind of each message."""
    said = []
    for minute, text in moments:
        changes = news.changes(decide(snapshot(text), "fast"), 60 * minute, preempted(snapshot(text)))
        news.mark_told(changes)
        said += [(minute, change.kind) for change in changes]
    return said


def test_each_change_is_told_once_although_the_work_is_renamed_and_the_server_restarts():
    first, renamed = News(600), WAITS.replace("name: a", "name: b")
    assert told(first, (0, WAITS), (9, WAITS), (10, WAITS), (11, renamed)) == [(10, "waiting")]
    again = News(600, first.told)
    moments = [(12, WAITS), (30, WAITS), (31, TOO_LARGE), (32, TOO_LARGE), (33, TOO_LARGE), (35, RUNS), (40, RUNS)]
    assert told(again, *moments) == [(32, "cannot_start"), (35, "started")]


def test_a_short_wait_and_a_moment_of_running_are_no_news():
    assert told(News(600), (0, WAITS), (5, WAITS), (7, RUNS)) == []
    flapping = [(0, TOO_LARGE), (1, TOO_LARGE), (1.5, RUNS), (2, TOO_LARGE), (4, TOO_LARGE), (6, NODE)]
    assert told(News(600), *flapping) == [(1, "cannot_start"), (6, "ended")]


def test_work_that_cannot_be_seen_has_not_gone():
    assert told(News(0), (0, WAITS), (5, NODE + "partial: true")) == [(0, "waiting")]


def test_a_preemption_is_told_once_and_so_is_the_start_after_it():
    leaving = NODE + "taken_at: 1000\ninterruptions: [{name: a, job: j, kind: preempted, at: 990, by: urgent}]"
    first = News(600)
    assert told(first, (0, leaving), (0.5, leaving)) == [(0, "preempted")]
    assert told(News(600, first.told), (1, leaving), (2, WAITS), (20, WAITS), (22, RUNS)) == [(22, "started")]
    assert told(News(600), (0, leaving.replace("at: 990", "at: 90"))) == []
