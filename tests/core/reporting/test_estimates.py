from roomfor.core.decide import decide
from roomfor.core.reporting.estimates import Estimator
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
