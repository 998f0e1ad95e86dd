from tests.support import ROOT, roomfor, roomfor_json

WHAT_IF = ROOT / "examples" / "what-if.yaml"


def test_the_json_has_launches_removals_and_reasons():
    plan = roomfor_json("plan", "--file", WHAT_IF, "-v")
    assert (plan["launch"], plan["usd_per_hour"]) == ({"cpu32": 2, "gpu1": 3, "gpu4": 1}, 12.38)
    assert plan["lower_bound_usd_per_hour"] <= plan["usd_per_hour"] and plan["cpu_seconds"] > 0
    assert (plan["remove"], plan["unplaced"]) == (["w2"], [{"name": "giant", "count": 1, "reason": "too_large"}])
    on_w1 = {
        "node": "w1",
        "count": 1,
        "holds": [{"name": "prepare", "resources": {"CPU": 2, "memory": 2**33}, "count": 1}],
    }
    assert on_w1 in plan["placements"]
    lost = {each["type"]: each["reason"] for each in plan["losing_types"]}
    assert lost == {"cpu8": "more_nodes", "gpu8": "dearer", "tiny": "too_small"}


def test_a_binding_limit_is_named():
    text = "{max_workers: 1, node_types: [{name: a, resources: {CPU: 1}}], demands: [{resources: {CPU: 1}, count: 3}]}"
    [left] = roomfor_json("plan", "--file", "-", stdin=text)["unplaced"]
    assert (left["count"], left["reason"], left["limit"]) == (2, "scaling_blocked", "max_workers")


def test_a_relative_cost_is_never_printed_as_dollars():
    text = """
        node_types: [{name: a, resources: {CPU: 1}}, {name: b, resources: {CPU: 9}}]
        demands: [{resources: {CPU: 1}}]"""
    printed = roomfor("plan", "--file", "-", "-v", stdin=text).stdout
    assert "Launch 1 node:" in printed and "Larger than needed" in printed and "$" not in printed


def test_a_floor_that_cannot_be_met_is_a_warning_with_its_cost():
    text = """
        node_types: [{name: a, resources: {CPU: 10}, price: 2, max_workers: 5}]
        nodes: [{type: a, count: 5, idle_seconds: 900}]
        floor: [{resources: {CPU: 1}, count: 100}]"""
    assert "It holds 5 idle nodes at $10.00/h." in roomfor("plan", "--file", "-", stdin=text).stdout
