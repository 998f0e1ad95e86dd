from roomfor.core.decide import decide
from roomfor.core.reporting.estimates import Estimator
from roomfor.views.why.answer import why_answer
from tests.support import snapshot


def estimates(*texts, every=10):
    pace = Estimator()
    return [
        decide(pace.annotate(snapshot(text), n * every), "fast").verdicts[0].starts_in_seconds
        for n, text in enumerate(texts)
    ]


def test_a_queue_that_drains_gets_a_range_around_the_truth_but_only_after_a_few_starts():
    full = "nodes: [{resources: {CPU: 1}, available: {}}]\ndemands: [{resources: {CPU: 1}, count: %d}]"
    *early, (first, last) = estimates(*(full % count for count in (13, 12, 11, 10)))
    assert early == [None, None, None]
    assert first < 10 and 100 < last < 300
    assert estimates(*[full % 10] * 9)[-1] is None


def test_a_booting_node_is_expected_when_earlier_ones_arrived():
    text = "nodes: [%s]\ndemands: [{resources: {CPU: 1}}]"
    busy, booting = (
        "{name: %s, type: t, resources: {CPU: 1}, " + rest for rest in ("available: {}}", "state: starting}")
    )
    story = [
        "",
        booting % "a",
        booting % "a",
        booting % "a",
        busy % "a",
        f"{busy % 'a'}, {booting % 'b'}",
        f"{busy % 'a'}, {booting % 'b'}",
    ]
    assert estimates(*(text % nodes for nodes in story)) == [None] * 5 + [(30, 30), (20, 20)]


def last_answer(*texts, every=10):
    pace = Estimator()
    *_, last = (pace.annotate(snapshot(text), n * every) for n, text in enumerate(texts))
    return why_answer(decide(last, "fast")).waiting[0]


def test_a_queue_that_has_stopped_draining_is_overdue():
    full = "nodes: [{resources: {CPU: 1}, available: {}}]\ndemands: [{resources: {CPU: 1}, count: %d}]"
    draining = [full % count for count in range(20, 10, -1)]
    assert last_answer(*draining, *[full % 11] * 3).starts_in_seconds
    stalled = last_answer(*draining, *[full % 11] * 12)
    assert stalled.overdue and not stalled.starts_in_seconds and "none has for 2 min" in stalled.message


def test_a_node_that_boots_for_longer_than_any_before_it_is_overdue():
    text = "nodes: [%s]\ndemands: [{resources: {CPU: 1}}]"
    first = "{name: a, type: t, resources: {CPU: 1}, %s}"
    second = first % "available: {}" + ", {name: b, type: t, resources: {CPU: 1}, state: starting}"
    late = last_answer(*(text % nodes for nodes in ["", first % "state: starting", *[second] * 4]))
    assert late.overdue and not late.starts_in_seconds and "overdue" in late.message
