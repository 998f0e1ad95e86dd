"""Submitted jobs, and the reasons that need a cluster of their own."""

import pytest

from roomfor.sources.ray.source import RaySource
from tests.rigs.ray import RayCluster, free_port
from tests.support import eventually, roomfor, roomfor_json

pytestmark = pytest.mark.real
_PREEMPTION = 2


def test_submissions_are_found_by_id_and_explained_beside_a_draining_node(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    port = free_port()
    with (
        RayCluster("--include-dashboard=true", f"--dashboard-port={port}", "--no-monitor") as ray,
        ray.driver() as driver,
    ):
        ray.add_worker("--num-cpus=1", "--num-gpus=1", name="spot")
        driver.run("""
            class Keeper:
                def ping(self): ...
            keeper = ray.remote(Keeper).options(num_gpus=0.5, num_cpus=0).remote()
            ray.get(keeper.ping.remote())
        """)
        source = RaySource(ray.address)
        source.gcs.call("DrainNode", node_id=bytes.fromhex(source.observe().nodes[1].id), reason=_PREEMPTION)
        (tmp_path / "job.py").write_text(
            "import ray\nray.get(ray.remote(lambda: 0).options(name='step', num_gpus=0.5).remote())"
        )
        driver.run(f"""
            from ray.job_submission import JobSubmissionClient
            import os; del os.environ["RAY_ADDRESS"]
            jobs = JobSubmissionClient("http://127.0.0.1:{port}")
            jobs.submit_job(entrypoint="true", submission_id="never-starts", entrypoint_num_gpus=4, metadata={{"user": "ada"}})
            jobs.submit_job(entrypoint="python {tmp_path}/job.py", submission_id="starts", metadata={{"user": "bo"}})
        """)

        def reasons(who, *flags):
            if roomfor("why", who, env=ray.env).returncode:
                return None
            answer = roomfor_json("why", who, *flags, env=ray.env)
            return [job["state"] for job in answer["jobs"]], [
                (each["kind"], each["reason"]) for each in answer["waiting"]
            ]

        eventually(lambda: reasons("never-starts") == (["waiting"], [("entrypoint", "too_large")]))
        eventually(lambda: reasons("starts") == (["waiting"], [("task", "unhealthy")]))
        snapshot = source.observe(names=True)
        assert {job.name: job.user for job in snapshot.jobs if job.user} == {"never-starts": "ada", "starts": "bo"}
        assert 0 < next(each.waiting_seconds for each in snapshot.demands if each.kind == "entrypoint") < 300
        (tmp_path / "config.yaml").write_text(
            "provider: {type: process}\navailable_node_types: {big: {resources: {CPU: 4, GPU: 4}}}"
        )
        assert reasons("never-starts", "--config", tmp_path / "config.yaml")[1] == [("entrypoint", "needs_node")]
