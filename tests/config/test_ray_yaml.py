import pytest

from roomfor import config
from roomfor.errors import InputError, RoomforError
from roomfor.views.config import answer, text
from tests.support import roomfor, roomfor_json, shared, snapshot

GIB = 2**30
PROCESS = """
max_workers: 4
provider: {type: process, prices: {small: 0.5}}
available_node_types:
  small: {resources: {CPU: 2, memory: 4Gi}, min_workers: 1}
"""


def on_aws(*node_types, provider=""):
    lines = "".join(f"\n  w{index}: {each}" for index, each in enumerate(node_types))
    head = "head_node_type: h\navailable_node_types:\n  h: {node_config: {InstanceType: m5.large}}"
    return f"max_workers: 9\nprovider: {{type: aws, region: us-west-2, {provider}}}\n{head}{lines}"


def test_the_command_shows_each_figure_its_origin_and_what_is_ignored(tmp_path):
    (path := tmp_path / "c.yaml").write_text(PROCESS + "setup_commands: [make]\nmax_workers: 5\n")
    (checked,) = roomfor_json("config", "check", path)["node_types"]
    assert (checked["resources"], checked["min_workers"], checked["max_workers"]) == (
        {"CPU": 2, "memory": 4 * GIB},
        1,
        5,
    )
    text = " ".join(roomfor("config", "check", path).stdout.split())
    assert "memory 4 GiB resources" in text and "price $0.50/h prices" in text
    assert "Ignored: setup_commands" in text and "'max_workers' (line 7) is given twice" in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_workers", "max_worker", "unknown key 'max_worker'. Did you mean 'max_workers'?"),
        ("min_workers", "minworkers", "available_node_types.small: unknown key 'minworkers'"),
        ("prices", "price", "provider: unknown key 'price'"),
        ("provider", "provder", "Did you mean 'provider'?"),
        ("CPU: 2", "CPU: -2", "cannot be negative"),
        ("CPU: 2", "CPU: lots", "CPU is 'lots', not an amount"),
        ("CPU: 2", "CPU: 0.5", "whole number"),
        ("0.5", "-1", "prices"),
        ("0.5", ".nan", "prices"),
        ("{small: 0.5}", "{smal: 0.5}", "unknown node type 'smal'. Did you mean 'small'?"),
        ("prices: {small: 0.5}", "max_usd_per_hour: 3", "needs a price"),
        ("max_workers: 4", "head_node_type: boss", "unknown node type 'boss'"),
        ("max_workers: 4", "max_workers: ${workers}", "max_workers holds the template placeholder ${workers}"),
        ("min_workers: 1", "min_workers: 5", "add up to 5"),
        ("min_workers: 1", "min_workers: 3, max_workers: 2", "above its maximum"),
        ("type: process", "type: local", "write 'process'"),
        ("type: process", "type: local, head_ip: a, worker_ips: [b, a]", "listed twice"),
        ("type: process", "type: local, head_ip: a, worker_ips: b", "worker_ips: expected a list"),
        ("type: process", "type: external", "provider.module must name"),
        ("type: process", "type: gcp, max_usd_per_hr: 1", "Did you mean 'max_usd_per_hour'?"),
        ("type: process", "type: proces", "Did you mean 'process'?"),
        ("{resources: {CPU: 2, memory: 4Gi}, min_workers: 1}", "[1]", "must be a mapping"),
    ],
)
def test_a_mistake_is_named(load, old, new, message):
    with pytest.raises(InputError, match=r"cluster\.yaml") as raised:
        load(PROCESS.replace(old, new))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("addition", "limits"),
    [
        ("", (3, 3)),
        ("max_workers: 9", (3, 3)),
        ("max_workers: 2", (2, 2)),
        ("min_workers: 1\navailable_node_types: {local.cluster.node: {resources: {CPU: 8}}}", (1, 3)),
    ],
)
def test_every_fixed_host_runs_unless_the_file_says_otherwise(load, addition, limits):
    checked = answer(load(f"provider: {{type: local, head_ip: h, worker_ips: [a, b, c]}}\n{addition}"))
    assert [(each.min_workers, each.max_workers) for each in checked.node_types] == [limits] and not checked.ignored


def test_the_settings_that_trade_cost_for_speed_reach_the_policy_and_are_shown(load):
    loaded = load(
        PROCESS.replace(
            "process,", "process, idle_timeout: auto, consolidate: true, disruption_budget: 0.25, prefer: speed,"
        )
    )
    policy, shown = loaded.policy, text(answer(loaded))
    assert (policy.learns_idle_timeout, policy.consolidate, policy.disruption_budget, policy.prefer) == (
        True,
        True,
        0.25,
        "speed",
    )
    assert "a learnt time of at most 5 min" in shown and "25% of them" in shown
    assert "idle_timeout: auto" not in shown


def test_what_waiting_is_worth_reaches_the_policy_and_needs_prices(load):
    config = "provider: {type: process, waiting_usd_per_hour: 30, %s}\navailable_node_types: {a: {resources: {CPU: 1}}}"
    loaded = load(config % "prices: {a: 1}")
    assert loaded.policy.waiting_usd_per_hour == 30 and "$30.00/h" in text(answer(loaded))
    with pytest.raises(InputError, match="waiting_usd_per_hour needs a price"):
        load(config % "")


def test_the_idle_time_out_is_learnt_unless_one_is_written(load):
    unwritten, written = load(PROCESS), load(f"{PROCESS}\nidle_timeout_minutes: 5")
    assert (unwritten.policy.learns_idle_timeout, unwritten.policy.idle_timeout_is_written) == (True, False)
    assert (written.policy.learns_idle_timeout, written.policy.idle_timeout_is_written) == (False, True)
    assert "idle_timeout: auto" in text(answer(written))
    assert not load(PROCESS.replace("process,", "process, prefer: speed,")).policy.learns_idle_timeout


def test_a_config_replaces_a_snapshots_types_and_takes_unwritten_sizes_from_live_nodes(load):
    live = snapshot("nodes: [{name: n, type: small, id: a, resources: {CPU: 1, memory: 3Gi}}]")
    applied = config.apply(load(PROCESS.replace(", memory: 4Gi", "")), live)
    assert (applied.max_workers, applied.node_types[0].resources.numbers()) == (4, {"CPU": 2, "memory": 3 * GIB})


def test_a_node_that_rays_autoscaler_is_starting_is_warned_of_until_a_config_gives_its_size(tmp_path):
    (path := tmp_path / "c.yaml").write_text(PROCESS.replace("process", "Process"))
    live = """{hidden_types: true, demands: [{resources: {CPU: 1}}],
        nodes: [{name: n, type: small, state: starting, resources: {}}]}"""
    assert "is starting 1 small node" in roomfor_json("status", "--file", "-", stdin=live)["warnings"][0]
    sized = roomfor_json("status", "--file", "-", "--config", path, stdin=live)
    assert ([each["reason"] for each in sized["demands"]], sized["warnings"]) == (["launching"], [])


@pytest.mark.parametrize(
    ("instance_type", "written", "expected"),
    [
        ("m5.xlarge", "{}", {"CPU": 4, "memory": 16 * GIB - int(0.3 * 16 * GIB)}),
        ("g4dn.12xlarge", "{CPU: 40}", {"CPU": 40, "GPU": 4, "accelerator_type:T4": 1}),
        ("g4dn.xlarge", "{GPU: 0}", {"GPU": None, "accelerator_type:T4": None, "object_store_memory": None}),
        ("g6f.large", "{}", {"GPU": 1}),
        ("inf2.xlarge", "{}", {"neuron_cores": 2, "GPU": None}),
        ("r5.24xlarge", "{}", {"memory": 768 * GIB - 200 * 10**9}),
        ("m5.xlarge", "{object_store_memory: 1Gi}", {"memory": 15 * GIB, "object_store_memory": GIB}),
    ],
)
def test_an_instance_type_is_sized_as_ray_will_advertise_it(aws, load, instance_type, written, expected):
    loaded = load(on_aws(f"{{resources: {written}, node_config: {{InstanceType: {instance_type}}}}}"))
    resources = answer(loaded).node_types[0].resources
    assert {name: resources.get(name) for name in expected} == expected


def test_a_type_that_the_region_lacks_is_left_out_and_the_others_work(aws, load):
    loaded = load(on_aws("{node_config: {InstanceType: z9.huge}}", "{node_config: {InstanceType: m5.large}}"))
    assert list(loaded.types) == ["w1"] and "does not offer the instance type z9.huge" in loaded.warnings[0]


def test_prices_come_from_the_config_then_from_aws(aws, load):
    aws.prices = {"m5.large": 0.096, "c5.large": 9}
    spot = "InstanceMarketOptions: {MarketType: spot}"
    types = [
        f"{{node_config: {{InstanceType: {each}}}}}"
        for each in ("c5.large", "m5.large", f"m5.large, {spot}", "r5.large")
    ]
    checked = answer(load(on_aws(*types, provider="prices: {c5.large: 0.085}"))).node_types
    assert [each.origins.get("price") for each in checked] == ["prices", "AWS's price list", "EC2's spot price", None]
    assert [each.price for each in checked[:2]] == [0.085, 0.096]


def test_sizes_are_cached_and_without_them_a_refusal_is_named(aws, load):
    known = on_aws("{node_config: {InstanceType: m5.large}}")
    load(known)
    aws.faults["DescribeInstanceTypes"] = lambda _: (401, "AuthFailure")
    assert answer(load(known)).node_types[0].resources["CPU"] == 2
    with pytest.raises(RoomforError, match=r"what c5\.large has: AuthFailure"):
        load(on_aws("{node_config: {InstanceType: c5.large}}"))


def test_a_misspelt_budget_is_refused_although_ray_allows_any_key_there(load):
    with pytest.raises(InputError, match="Did you mean 'max_usd_per_hour'"):
        load(on_aws(provider="max_usd_per_hr: 5"))


LEGACY, DEFAULT = "ray-legacy-worker-node-type", "ray.worker.default"
TPU_SLICES = [*(f"v4_{n}" for n in (8, 32, 64, 128, 256, 512)), *(f"v5e_{n}" for n in (16, 64, 256))]
USERS_FILES = {
    "advpolicies-aws": [(LEGACY, 36, 0, 0, 10)],
    "advpolicies-baremetal": [],  # its max_workers is 0
    "autogluon": [("worker", 8, 0, 1, 1)],
    "aws-samples-gpu": [],  # p2 is retired
    "aws-samples-inf2": [],
    "daft-template": "template placeholder",
    "deepcomp": [("local.cluster.node", 1, 0, 1, 1)],
    "deltacat": [(DEFAULT, 4, 0, 0, 200)],
    "flow": [(LEGACY, 16, 0, 0, 0)],
    "levanter-gcp-tpu": [(f"tpu_slice_{size}", 120, 0, 0, 1024) for size in TPU_SLICES],
    "llm-finetune": [("worker", 4, 1, 2, 8)],
    "mcs-template": "template placeholder",
    "nums": [("nums.worker.default", 30, 0, 3, 3)],
    "open-lm": [(DEFAULT, 16, 0, 10, 10)],
    "rlmolecule": [],  # and so is g3
    "softlearning-ec2": [(LEGACY, 8, 0, 0, 100)],
    "softlearning-gce": [(LEGACY, 8, 0, 0, 100)],
    "xgboost-ray-gpu": "template placeholder",
}


@pytest.mark.parametrize(("name", "expected"), USERS_FILES.items())
def test_real_users_files_give_their_workers_or_the_cause(aws, name, expected):
    path = shared(f"field/files/ray-yaml/{name}.yaml")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            config.load(path)
    else:
        checked = answer(config.load(path))
        assert [
            (each.name, each.resources["CPU"], each.resources.get("GPU", 0), each.min_workers, each.max_workers)
            for each in checked.node_types
        ] == expected, checked.warnings
