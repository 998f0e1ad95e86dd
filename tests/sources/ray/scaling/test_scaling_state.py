"""Under Ray's own autoscaler."""

import json

import pytest

from roomfor.clients.ray.gcs import Gcs
from tests.rigs.ray import RayCluster
from tests.support import ROOT, eventually, roomfor_json

pytestmark = pytest.mark.real
HEAD_ID = "f" * 51 + "00000"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_its_pending_nodes_failures_and_node_types_are_read(version, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    types = {
        name: {"resources": {"CPU": 1, name: 1}, "node_config": {}, "min_workers": 1, "max_workers": 1}
        for name in ("scarce", "slow")
    }
    provider = {
        "type": "external",
        "module": "tests.rigs.ray_provider.Provider",
        "head_node_id": HEAD_ID,
        "launch_multiple": True,
    }
    config = {
        "cluster_name": "own",
        "max_workers": 4,
        "provider": provider
        | dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True),
        "head_node_type": "ray.head.default",
        "available_node_types": types | {"ray.head.default": {"resources": {}, "node_config": {}, "max_workers": 0}},
        "auth": {},
        "idle_timeout_minutes": 5,
        "file_mounts": {},
        "cluster_synced_files": [],
    } | {
        f"{each}_commands": []
        for each in ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    env = {
        "RAY_FAKE_CLUSTER": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "PYTHONPATH": str(ROOT),
        "RAY_enable_autoscaler_v2": "0",
    }
    if version == "v2":
        env |= {
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
        }
    with RayCluster(f"--autoscaling-config={tmp_path}/config.yaml", **env) as ray:

        def both_reported():
            status = roomfor_json("status", env=ray.env)
            assert "slow" in [node["type"] for node in status["nodes"] if node["state"] == "starting"], status
            assert status["failures"], status
            return status

        status = eventually(both_reported)
        assert status["autoscaler"] == f"Ray's autoscaler {version}"
        assert status["failures"][0]["type"] == "scarce"
        assert "current node" in roomfor_json("fit", "GPU=1", env=ray.env)["waiting"][-1]["message"]
        if version == "v2":
            del ray.env["RAY_CLOUD_INSTANCE_ID"], ray.env["RAY_OVERRIDE_NODE_ID_FOR_TESTING"]
            ray.add_worker("--num-cpus=1", '--resources={"real": 1}', type="real")
            eventually(
                lambda: (
                    [
                        each.get("scaling", {}).get("launch")
                        for each in roomfor_json("fit", "real=1", "--count=2", env=ray.env)["waiting"]
                    ]
                    == [{"real": 1}]
                )
            )
            groups = [
                {"name": "gpu", "resources": {"GPU": 1, "memory": 2**30}, "max_count": -1},
                {"name": "slow", "resources": {"slow": 1}, "max_count": 1},
            ]
            Gcs(ray.address).call("ReportClusterConfig", cluster_config={"node_group_configs": groups})
            assert roomfor_json("fit", "GPU=1", "memory=1Gi", env=ray.env)["waiting"][-1]["scaling"]["launch"] == {
                "gpu": 1
            }
            with ray.driver() as driver:
                driver.run("keep = ray.remote(lambda: 0).options(num_cpus=0, resources={'slow': 1}).remote()")
                eventually(
                    lambda: [each["reason"] for each in roomfor_json("why", env=ray.env)["waiting"]] == ["launching"]
                )
