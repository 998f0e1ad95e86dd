"""A browser that stays open on the dashboard while a real cluster changes."""

import re

import pytest
from playwright.sync_api import expect

from tests.rigs.kubernetes import ControlPlane
from tests.rigs.kueue import start_kueue
from tests.rigs.ray import RayCluster, free_port
from tests.rigs.server import Server
from tests.rigs.yarn import VERSIONS, Yarn
from tests.runtime.autoscaling import Autoscaler, ending_workers
from tests.sources.kubernetes import kueue_manifests as k
from tests.sources.kubernetes.manifests import namespace, node, pod, workload
from tests.support import eventually

pytestmark = pytest.mark.real

CONFIG = """
idle_timeout_minutes: 0.05
provider: {type: process, prices: {gpu1: 360}}
available_node_types: {gpu1: {resources: {CPU: 1, GPU: 1}, max_workers: 1}}
"""


def says(page, words):
    expect(page.locator("main")).to_contain_text(words, timeout=150_000, use_inner_text=True)


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def test_a_whole_cycle_of_scaling_and_then_a_restart_of_the_head(page):
    with RayCluster("--no-monitor", RAY_enable_autoscaler_v2="1") as ray, ending_workers(ray):
        (ray.folder / "cluster.yaml").write_text(CONFIG)
        port, history = free_port(), ray.folder / "history.sqlite"
        scaler = Autoscaler(
            ray, ray.folder / "cluster.yaml", f"--port={port}", "--history-days=1", f"--history={history}"
        )
        scaler.says("Scaling Ray")
        page.goto(f"http://127.0.0.1:{port}")
        says(page, "Nothing is waiting")
        with ray.driver() as driver:
            driver.run("""
                @ray.remote(num_gpus=1)
                class Embedder:
                    def ping(self): return 1
                first = Embedder.remote()
            """)
            says(page, re.compile(r"GPU in use\s+1/1"))
            follow(page, "Nodes")
            page.get_by_role("link", name="0/1 free").click()
            says(page, re.compile(r"Why it stays\s+Busy[\s\S]*Embedder[\s\S]*has cost \$"))
            driver.run("ray.kill(first)")
            says(page, re.compile(r"This node is gone[\s\S]*Removed gpu1"))
        follow(page, "Scaling")
        says(page, re.compile(r"Removed gpu1[\s\S]*joined after[\s\S]*Launching 1 gpu1 node"))
        follow(page, "Cost")
        says(page, re.compile(r"In all\s+\$[\s\S]*\(idle\)"))
        assert page.locator("#rows tbody tr").count() >= 2

        follow(page, "Overview")
        says(page, "now 0%, peak 100%")
        ray.kill(ray.head)
        says(page, "Stale: the cluster was last read")
        ray.__enter__()  # a new head, at the same address
        expect(page.locator("#banner")).not_to_contain_text("Stale", timeout=150_000)
        says(page, "not observed")
        with ray.driver() as driver:
            driver.run("huge = ray.remote(lambda: 1).options(name='huge', num_gpus=8).remote()")
            says(page, re.compile(r"huge[\s\S]*too_large"))
        scaler.stop()


def test_a_link_outlives_its_ray_head_and_does_not_open_the_next_job_with_that_id(page, tmp_path):
    def submit(driver, user):
        return driver.run(f"""
            ray.shutdown()
            ray.init(job_config=ray.job_config.JobConfig(metadata={{"user": "{user}", "job_name": "train"}}))
            task = ray.remote(lambda: 1).options(name="step-of-{user}", num_gpus=1).remote()
            result = ray.get_runtime_context().get_job_id()
        """)

    with RayCluster("--no-monitor") as ray, Server(tmp_path, "--ray", ray.address, env=ray.env) as server:
        with ray.driver() as driver:
            first_id = submit(driver, "ann")
            page.goto(server.ready().url)
            follow(page, "train")
            says(page, re.compile(r"Why is train waiting\?[\s\S]*step-of-ann"))
            eventually(lambda: server.client.get("/api/v1/waits?who=step-of-ann").json()["earlier"])
        ray.kill(ray.head)
        says(page, "Stale: the cluster was last read")
        ray.__enter__()
        with ray.driver() as driver:
            assert submit(driver, "bob") == first_id
            says(page, re.compile(r"No longer waiting\s+step-of-ann[\s\S]*given to another job: train of bob"))
            expect(page.locator("main")).not_to_contain_text(re.compile("step-of-bob|Stale"))
            follow(page, "train")
            says(page, "step-of-bob")
            expect(page.locator("main")).not_to_contain_text("step-of-ann")


@pytest.mark.suite("kueue")
def test_a_link_lasts_from_kueues_queue_through_admission_to_the_start(page, tmp_path):
    with ControlPlane() as plane:
        start_kueue(plane)
        plane.create(namespace("ml"))
        plane.create(node("a", gpu=2))
        hog = plane.create(pod("ml/hog", on="a", gpu=2))
        plane.run(hog)
        eventually(lambda: plane.try_to_create(k.flavor("plain")))
        queue = plane.create(k.cluster_queue("lab", k.group(k.quotas("plain", gpu=2)), stopPolicy="Hold"))
        plane.create(k.local_queue("ml/main", "lab"))
        job = workload("Job", "ml/train", 2, gpu=1)
        job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "main"}
        plane.create(job)
        with Server(tmp_path, "--kube", env=plane.env) as server:
            page.goto(server.ready().url + "/waiting")
            page.locator("#list tbody th a").click()
            says(page, re.compile(r"Why is \S*train\S* waiting\?[\s\S]*1 workload"))
            plane.patch(queue, {"spec": {"stopPolicy": "None"}})
            says(page, re.compile(r"Why is \S*train\S* waiting\?[\s\S]*2 pods[\s\S]*ml/hog"))
            eventually(lambda: '"full"' in server.client.get("/api/v1/waits?who=ml/train").text)
            plane.delete(hog)

            def bound():
                pods = plane.get("/api/v1/namespaces/ml/pods")["items"]
                return all(pod["spec"].get("nodeName") for pod in pods) and pods

            for started in eventually(bound):
                plane.run(started | {"apiVersion": "v1", "kind": "Pod"})
            says(page, re.compile(r"No longer waiting[\s\S]*full[\s\S]*Running"))


def test_a_kubernetes_user_finds_their_pod_and_sees_it_start(page, tmp_path):
    with ControlPlane() as plane:
        plane.create(namespace("ml"))
        plane.create(node("a", gpu=2))
        hog = plane.create(pod("ml/hog", on="a", labels={"owner": "bob"}, gpu=2))
        plane.run(hog)
        plane.create(pod("ml/train", labels={"owner": "ann"}, gpu=1))
        with Server(tmp_path, "--kube", "--user-label", "owner", env=plane.env) as server:
            page.goto(server.ready().url)
            page.get_by_label("Search").fill("ann")
            page.keyboard.press("Enter")
            follow(page, "ml/train")
            says(page, re.compile(r"Why is ml/train waiting\?[\s\S]*user ann[\s\S]*Stop pod (of )?ml/hog"))
            waiting = page.url
            page.goto(server.url + "/node?name=a")
            says(page, re.compile(r"GPU free\s+0/2[\s\S]*ml/hog[\s\S]*bob"))
            page.goto(waiting)
            plane.delete(hog)
            bound = eventually(
                lambda: (now := plane.get("/api/v1/namespaces/ml/pods/train"))["spec"].get("nodeName") and now
            )
            plane.run(bound)
            says(page, re.compile(r"No longer waiting[\s\S]*full"))
            page.goto(server.url + "/cost?by=user")
            says(page, re.compile(r"Where the hours went[\s\S]*bob"))


@pytest.mark.suite("yarn")
def test_a_yarn_queue_shows_who_waits_until_a_node_joins(page, tmp_path):
    with Yarn(tmp_path, VERSIONS[-1], "capacity") as yarn:
        yarn.configure_capacity({"root.queues": "ml", "root.ml.capacity": 100, "maximum-am-resource-percent": 1})
        yarn.do("manager")
        yarn.add_node("n1")
        yarn.await_nodes(1)
        yarn.ask(yarn.run("ml", "ann"), gib=16)
        with Server(tmp_path, "--yarn", yarn.url) as server:
            page.goto(server.ready().url + "/queues")
            follow(page, "root.ml")
            says(page, re.compile(r"Containers pending\s+1\b[\s\S]*Waiting jobs[\s\S]*ann"))
            follow(page, "Why each waits")
            says(page, re.compile(r"Waiting work in root.ml[\s\S]*16 GiB"))
            yarn.add_node("n2")
            says(page, "Nothing is waiting")
            follow(page, "Jobs")
            says(page, re.compile(r"ann[\s\S]*17 GiB memory"))
