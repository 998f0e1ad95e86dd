from collections import Counter

import pytest

from roomfor.core.plan import plan_capacity
from roomfor.core.plan.result import Limit
from tests.support import snapshot


@pytest.fixture(params=["fast", "best"])
def plan(request):
    return lambda text: plan_capacity(snapshot(text), request.param)


def left(plan):
    return {each.work: (each.count, each.limit) for each in plan.unplaced}


def on_nodes(plan):
    held = Counter()
    for placement in plan.placements:
        held[placement.node or placement.type] += placement.count * sum(hold.count for hold in placement.holds)
    return held


def test_an_empty_cluster_needs_nothing(plan):
    assert (plan("{}").launch, plan("{}").usd_per_hour) == ({}, 0)


@pytest.mark.parametrize("cpu_type", ["{CPU: 16}", "{CPU: 128, memory: 1Ti}"])
def test_no_gpu_node_is_launched_for_cpu_work(plan, cpu_type):
    result = plan(f"""
        node_types: [{{name: gpu, resources: {{CPU: 16, GPU: 1}}}}, {{name: cpu, resources: {cpu_type}}}]
        demands: [{{resources: {{CPU: 1}}, count: 16}}]""")
    assert (result.launch, result.usd_per_hour) == ({"cpu": 1}, None)


def test_spare_room_on_a_gpu_node_is_used(plan):
    assert plan("""
        node_types: [{name: gpu, resources: {CPU: 16, GPU: 1}}, {name: cpu, resources: {CPU: 16}}]
        demands: [{resources: {CPU: 1}, count: 15}, {resources: {CPU: 1, GPU: 1}}]""").launch == {"gpu": 1}


def test_a_gpu_node_takes_cpu_work_that_nothing_else_holds(plan):
    assert plan("""
        node_types: [{name: gpu, resources: {CPU: 32, GPU: 1}}, {name: cpu, resources: {CPU: 16}}]
        demands: [{resources: {CPU: 24}}]""").launch == {"gpu": 1}


@pytest.mark.parametrize(("cpu_cap", "launch"), [(9, {"cpu16": 3}), (0, {"gpu": 3})])
def test_a_worker_cap_is_no_reason_to_run_cpu_work_on_gpu_nodes(plan, cpu_cap, launch):
    result = plan(f"""
        max_workers: 3
        node_types:
          - {{name: gpu, resources: {{CPU: 96, GPU: 8}}}}
          - {{name: cpu4, resources: {{CPU: 4}}, max_workers: {cpu_cap}}}
          - {{name: cpu16, resources: {{CPU: 16}}, max_workers: {cpu_cap}}}
        demands: [{{resources: {{CPU: 1}}, count: 1000}}]""")
    assert result.launch == launch


def test_without_prices_the_smallest_sufficient_type_wins(plan):
    assert plan("""
        node_types: [{name: a, resources: {CPU: 64}}, {name: b, resources: {CPU: 8}}, {name: c, resources: {CPU: 2}}]
        demands: [{resources: {CPU: 3}, count: 2}]""").launch == {"b": 1}


def test_nearly_equal_prices_mean_fewer_nodes(plan):
    assert plan("""
        node_types: [{name: small, resources: {CPU: 4}, price: 0.25}, {name: big, resources: {CPU: 16}, price: 1.001}]
        demands: [{resources: {CPU: 1}, count: 32}]""").launch == {"big": 2}


def test_priority_decides_between_types_with_the_same_resources(plan):
    assert plan("""
        node_types:
          - {name: a, resources: {CPU: 4}, price: 1}
          - {name: reserved, resources: {CPU: 4}, price: 1.5, priority: 5, max_workers: 2}
        demands: [{resources: {CPU: 4}, count: 3}]""").launch == {"reserved": 2, "a": 1}


@pytest.mark.parametrize(
    ("node", "task", "count", "nodes"),
    [("{GPU: 4}", "{GPU: 0.6}", 100, 25), ("{CPU: 32}", "{CPU: 0.1}", 320, 1), ("{CPU: 10}", "{CPU: 1}", 10000, 1000)],
)
def test_counts_and_fractions_are_exact(plan, node, task, count, nodes):
    text = f"{{node_types: [{{name: a, resources: {node}}}], demands: [{{resources: {task}, count: {count}}}]}}"
    assert plan(text).launch == {"a": nodes}


def test_impossible_demand_does_not_crowd_out_possible_demand(plan):
    impossible = ", ".join(f"{{resources: {{CPU: {100 + n}}}}}" for n in range(1000))
    result = plan(f"""
        node_types: [{{name: cpu, resources: {{CPU: 10}}}}]
        demands: [{{resources: {{GPU: 1}}, count: 800}}, {impossible}, {{resources: {{CPU: 1}}, count: 300}}]""")
    assert result.launch == {"cpu": 30}
    assert left(result)[0] == (800, None)


def test_small_tasks_leave_the_only_large_node_to_the_task_that_needs_it(plan):
    result = plan("""
        node_types:
          - {name: big, resources: {CPU: 16, memory: 64Gi}, price: 1, max_workers: 1}
          - {name: small, resources: {CPU: 8, memory: 8Gi}, price: 1}
        demands: [{resources: {CPU: 8}, count: 10}, {resources: {CPU: 1, memory: 9Gi}}]""")
    assert (result.launch, result.unplaced) == ({"big": 1, "small": 9}, ())


def test_starting_nodes_take_work_and_draining_ones_do_not(plan):
    result = plan("""
        node_types: [{name: a, resources: {CPU: 4}}]
        nodes: [{name: s, type: a, state: starting, count: 2}, {name: d, type: a, state: draining}]
        demands: [{resources: {CPU: 4}, count: 3}, {resources: {CPU: 4}, count: 9, state: held}]""")
    assert (on_nodes(result), result.unplaced) == ({"s": 2, "a": 1}, ())


def test_a_free_gpu_total_is_trusted_only_in_whole_devices(plan):
    result = plan("""
        node_types: [{name: a, resources: {GPU: 2}}]
        nodes: [{name: w, type: a, available: {GPU: 0.8}}]
        demands: [{resources: {GPU: 0.8}}]""")
    assert result.launch == {"a": 1}


def test_work_that_the_scheduler_passes_over_gets_a_new_node(plan):
    text = """
        node_types: [{name: a, resources: {CPU: 4}}]
        nodes: [{name: w, type: a, state: %s}]
        demands: [{resources: {CPU: 1}, passed_over: true}]"""
    assert (plan(text % "ready").launch, plan(text % "starting").launch) == ({"a": 1}, {})


def test_empty_shapes_buy_one_node(plan):
    text = """
        node_types: [{name: w, resources: {CPU: 3}, max_workers: 6}]
        nodes: [{name: head, head: true, resources: {CPU: %d, memory: 1Gi}}]
        demands: [{resources: {}, count: 50}, {resources: {}, count: 7}]"""
    assert (plan(text % 0).launch, plan(text % 1).launch) == ({"w": 1}, {})


@pytest.mark.parametrize("setting", ["unavailable: no capacity", "avoid: [{GPU: 1}]"])
def test_the_next_best_type_stands_in_for_one_that_is_backed_off(plan, setting):
    text = f"""
        node_types: [{{name: a, resources: {{GPU: 1}}, price: 1, {setting}}}%s]
        demands: [{{resources: {{GPU: 1}}}}]"""
    assert plan(text % ", {name: b, resources: {GPU: 1}, price: 2}").launch == {"b": 1}
    assert left(plan(text % "")) == {0: (1, Limit("avoided" if "avoid" in setting else "unavailable", "a"))}


def test_a_fallback_selector_is_used_only_when_the_first_cannot_be_launched(plan):
    text = """
        node_types:
          - {name: a, resources: {CPU: 1}, price: 9, labels: {zone: a}, max_workers: %d}
          - {name: b, resources: {CPU: 1}, price: 2, labels: {zone: b}}
          - {name: c, resources: {CPU: 1}, price: 1}
        demands: [{resources: {CPU: 1}, count: 3, selector: {zone: a}, fallbacks: [{zone: b}]}]"""
    assert [plan(text % cap).launch for cap in (5, 0, 2)] == [{"a": 3}, {"b": 3}, {"a": 2, "b": 1}]


def test_a_tainted_type_is_only_for_work_that_tolerates_it(plan):
    assert plan("""
        node_types:
          - {name: spot, resources: {CPU: 1}, price: 1, taints: [{key: spot}]}
          - {name: plain, resources: {CPU: 1}, price: 2}
        demands: [{resources: {CPU: 1}}, {resources: {CPU: 1}, count: 2, tolerations: [{key: spot}]}]""").launch == {
        "spot": 2,
        "plain": 1,
    }


def test_work_that_shares_a_host_port_gets_a_node_each(plan):
    assert plan("""
        node_types: [{name: a, resources: {CPU: 8}}]
        nodes: [{name: taken, type: a}, {name: free, type: a}]
        demands:
          - {resources: {CPU: 1}, count: 2, rules: [&port {description: port 80, default: 1, room: [[taken, 0]]}]}
          - {resources: {CPU: 2}, count: 2, rules: [*port]}""").launch == {"a": 3}


def test_one_copy_per_zone_buys_one_node_per_zone(plan):
    result = plan("""
        node_types:
          - {name: a, resources: {CPU: 8}, labels: {zone: a}}
          - {name: b, resources: {CPU: 8}, labels: {zone: b}}
        nodes: [{name: w, type: a}]
        demands: [{resources: {CPU: 1}, count: 5, rules: [{description: apart, label: zone, default: 1}]}]""")
    assert (on_nodes(result), left(result)) == ({"w": 1, "b": 1}, {0: (3, None)})


def test_minimums_are_launched_and_take_work(plan):
    result = plan("""
        node_types:
          - {name: dear, resources: {CPU: 4}, price: 9, min_workers: 3}
          - {name: cheap, resources: {CPU: 4}, price: 1}
        nodes: [{type: dear, available: {}}]
        demands: [{resources: {CPU: 4}, count: 3}]""")
    assert (result.launch, result.minimum, result.usd_per_hour) == ({"dear": 2, "cheap": 1}, {"dear": 2}, 19)


def test_nodes_that_come_in_steps_are_launched_in_whole_steps(plan):
    text = """
        node_types: [{name: tpu, resources: {TPU: 4}, step: 4, max_workers: 10}]
        demands: [{resources: {TPU: 4}, count: %d}]"""
    assert [plan(text % count).launch["tpu"] for count in (1, 5, 12)] == [4, 8, 8]


def test_the_floor_counts_busy_nodes_and_new_ones(plan):
    result = plan("""
        node_types: [{name: a, resources: {CPU: 10}}]
        nodes: [{name: busy, type: a, available: {}, count: 2}]
        demands: [{resources: {CPU: 10}}]
        floor: [{resources: {CPU: 1}, count: 50}]""")
    assert (result.launch, result.for_floor, result.floor_unmet) == ({"a": 3}, {"a": 2}, 0)


@pytest.mark.parametrize(
    ("strategy", "nodes"), [("PACK", {"small": 4}), ("SPREAD", {"small": 4}), ("STRICT_PACK", {"big": 1})]
)
def test_a_gang_is_packed_by_its_strategy(plan, strategy, nodes):
    assert (
        plan(f"""
        node_types: [{{name: small, resources: {{CPU: 2}}, price: 1}}, {{name: big, resources: {{CPU: 8}}, price: 5}}]
        gangs: [{{strategy: {strategy}, bundles: [&b {{CPU: 2}}, *b, *b, *b]}}]""").launch
        == nodes
    )


def test_a_strict_spread_takes_a_node_for_each_bundle_and_its_copies_share_them(plan):
    assert plan("""
        node_types: [{name: a, resources: {CPU: 64}}]
        nodes: [{type: a}]
        gangs: [{strategy: STRICT_SPREAD, count: 5, bundles: [{CPU: 1}, {CPU: 2}, {CPU: 3}]}]""").launch == {"a": 2}


def test_only_the_lost_bundle_of_a_strict_group_is_bought_again(plan):
    assert plan("""
        node_types: [{name: r1, resources: {R1: 1}}, {name: r2, resources: {R1: 1, R2: 1}}]
        nodes: [{name: w, type: r2, available: {R1: 1}}]
        gangs: [{strategy: STRICT_SPREAD, bundles: [{R1: 1}], occupied: [w]}]""").launch == {"r1": 1}


def test_nothing_is_bought_for_a_gang_that_could_never_run(plan):
    result = plan("""
        node_types: [{name: a, resources: {CPU: 4}}]
        gangs: [{bundles: [{CPU: 4}, {CPU: 4}, {CPU: 5}]}]""")
    assert (result.launch, result.placements, left(result)) == ({}, (), {0: (1, None)})


def test_a_gang_may_need_the_head_and_new_nodes(plan):
    result = plan("""
        node_types: [{name: a, resources: {CPU: 4}}]
        nodes: [{name: head, resources: {licence: 1}}]
        gangs: [{bundles: [{CPU: 4}, {licence: 1}], count: 3}]""")
    assert (on_nodes(result), left(result)) == ({"head": 1, "a": 1}, {0: (2, None)})


@pytest.mark.parametrize(
    ("cluster", "own", "limit"),
    [
        ("max_workers: 5", "", Limit("max_workers")),
        ("", ", max_workers: 5", Limit("type_max_workers", "a")),
        ("max_usd_per_hour: 0.5", "", Limit("max_usd_per_hour")),
    ],
)
def test_a_limit_counts_running_workers_and_is_named(plan, cluster, own, limit):
    text = f"""
        {cluster}
        node_types: [{{name: a, resources: {{CPU: 4}}, price: 0.1{own}}}]
        nodes: [{{type: a, available: {{}}, count: 2}}, {{type: a, available: {{}}, head: true}}]
        %s"""
    tasks, gangs = (
        plan(text % "demands: [{resources: {CPU: 4}, count: 9}]"),
        plan(text % "gangs: [{bundles: [{CPU: 4}, {CPU: 3}], count: 9}]"),
    )
    assert (tasks.launch, left(tasks)) == ({"a": 3}, {0: (6, limit)})
    assert (gangs.launch, left(gangs)) == ({"a": 2}, {0: (8, limit)})


def test_under_a_worker_cap_dearer_and_larger_nodes_place_more(plan):
    result = plan("""
        max_workers: 3
        node_types: [{name: small, resources: {CPU: 4}, price: 1}, {name: big, resources: {CPU: 16}, price: 6}]
        demands: [{resources: {CPU: 1}, count: 36}]""")
    assert (result.launch, result.unplaced) == ({"big": 2, "small": 1}, ())


def test_under_a_cap_no_shape_starves(plan):
    result = plan("""
        max_workers: 4
        node_types: [{name: cpu, resources: {CPU: 16}, price: 1}, {name: gpu, resources: {CPU: 4, GPU: 1}, price: 3}]
        demands: [{resources: {CPU: 1}, count: 1000}, {resources: {CPU: 4, GPU: 1}, count: 1000}]""")
    assert result.launch == {"cpu": 3, "gpu": 1}


def test_two_gangs_that_compete_for_a_cap_do_not_both_lose(plan):
    result = plan("""
        max_workers: 4
        node_types: [{name: a, resources: {CPU: 4}}]
        gangs:
          - {strategy: STRICT_SPREAD, bundles: [{CPU: 3}, {CPU: 3}, {CPU: 3}]}
          - {strategy: STRICT_SPREAD, bundles: [{CPU: 4}, {CPU: 4}, {CPU: 2}]}""")
    assert (result.launch, len(result.unplaced)) == ({"a": 3}, 1)


@pytest.mark.parametrize(
    ("demands", "most", "hosts", "waiting"),
    [
        ("{resources: {head: 1}, count: 2}", 6, 4, {}),
        ("{resources: {head: 1}, count: 2}, {resources: {TPU: 4}, count: 4}", 6, 4, {}),
        ("{resources: {TPU: 4}, count: 2}", 6, 2, {}),
        ("{resources: {head: 1}, count: 5}", 4, 4, {0: (3, Limit("type_max_workers", "v4"))}),
    ],
)
def test_only_the_first_host_of_a_slice_has_its_head_resource(plan, demands, most, hosts, waiting):
    v4 = f"{{name: v4, resources: {{TPU: 4}}, first_host: {{head: 1}}, step: 2, max_workers: {most}}}"
    result = plan(f"node_types: [{v4}]\ndemands: [{demands}]")
    assert (result.launch, left(result)) == ({"v4": hosts}, waiting)


def test_hundreds_of_strict_spreads_each_stay_spread_and_still_share_nodes(plan):
    spreads = ["{strategy: STRICT_SPREAD, bundles: [{CPU: 1}, {CPU: 1}, {CPU: 1}]}"] * 600
    result = plan(f"{{node_types: [{{name: t, resources: {{CPU: 100}}}}], gangs: [{', '.join(spreads)}]}}")
    assert (result.launch, result.unplaced) == ({"t": 18}, ())
    assert {hold.count for each in result.placements for hold in each.holds} == {1}


SLICES = """
node_types:
- {name: large, resources: {TPU: 4}, price: 16, step: 256}
- {name: medium, resources: {TPU: 4}, price: 16.5, step: 64}
- {name: small, resources: {TPU: 4}, price: 17, step: 8}
- {name: cpu, resources: {CPU: 4}, price: 1}
demands: [{name: shard, resources: {TPU: 4}, count: %d}, {name: driver, resources: {CPU: 4}}]
"""


@pytest.mark.parametrize("effort", ["fast", "best"])
@pytest.mark.parametrize("lifetimes", ["", "lifetimes: []"])
@pytest.mark.parametrize(
    ("hosts", "slices"), [(8, {"small": 8}), (250, {"large": 256}), (260, {"large": 256, "small": 8})]
)
def test_a_slice_is_costed_as_a_whole(hosts, slices, lifetimes, effort):
    assert plan_capacity(snapshot(SLICES % hosts + lifetimes), effort).launch == slices | {"cpu": 1}
