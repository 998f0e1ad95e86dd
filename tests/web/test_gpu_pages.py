"""GPUs by model, idle holders, a job's story and node pools, as the pages show them."""

import json
import re
import time
from contextlib import closing

import pytest

from roomfor.core.reporting.past_waits import RUNNING, Wait
from roomfor.model.interruptions import Interruption
from roomfor.storage.history_writer import HistoryWriter
from tests.core.reporting.test_idle import HOUR, holder, node
from tests.rigs.server import Server
from tests.support import ROOT, roomfor, roomfor_json
from tests.web.reading import visit

GPUS = ROOT / "examples/gpus.yaml"


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("gpus"), "--file", GPUS) as server:
        yield server.ready()


@pytest.mark.parametrize(
    ("address", "waiting"), [("/", 4), ("/queues", 4), ("/queues?name=vision", 4), ("/queues?name=speech", 0)]
)
def test_each_model_has_its_figures_and_leads_to_its_nodes(gpus, address, waiting):
    page = visit(gpus, address)
    assert f"A100 8/8 0 0 {waiting} 1 with 0 H100 2/8 6 6 0 1 with 6" in page.words
    assert re.search(r"1 of 3 match.* h1 \S+ · H100", visit(gpus, page.links("^H100$")[0]).words)


def test_queues_gives_the_models_in_a_terminal_too():
    assert roomfor_json("queues", "--file", GPUS)["gpu_models"] == roomfor_json("status", "--file", GPUS)["gpu_models"]
    assert re.search(r"by model:\n.*\n A100 +8 +8 +0 +0 +4", roomfor("queues", "vision", "--file", GPUS).stdout)


@pytest.mark.parametrize(("typed", "copies"), [("GPU=4", "1 copy"), ("CPU=1", "6 copies"), ("gpu=3 CPU=1", "2 copies")])
def test_fit_takes_a_model_and_says_how_to_ask_for_it(gpus, typed, copies):
    words = visit(gpus, f"/fit?resources={typed}&model=H100").words
    assert f"room now for {copies}" in words and 'the job needs nodeSelector: {"nvidia.com/gpu.product"' in words


def test_a_pod_without_an_owner_is_followed_from_the_list_of_jobs(gpus):
    jobs = visit(gpus, "/jobs")
    assert "Why is vision/sweep waiting?" in visit(gpus, jobs.links("^vision/sweep$")[0]).words
    assert re.search(r"Running .* h1 .* 2 GPU", visit(gpus, jobs.links("^vision/notebook$")[0]).words)


def test_a_pod_that_is_gone_says_who_preempted_it(gpus):
    for address in ("/waiting?who=finetune", "/waiting?job=vision/finetune"):
        page = visit(gpus, address)
        assert "was preempted on a1 by speech/pretrain" in page.words and 'id="notice"' not in page
        assert "8 GPU" in visit(gpus, page.links("^speech/pretrain$")[0]).words


def test_idle_holders_are_found_from_the_overview_with_what_waits_for_them(live, change):
    cluster = {
        "nodes": [node("a", [2 * HOUR, 2 * HOUR], 2), node("b", [0, 0], 2)],
        "jobs": [{"id": "notebook"}, {"id": "busy"}],
        "holders": [holder("notebook", "a", 2), holder("busy", "b", 2)],
        "demands": [{"name": "train", "resources": {"GPU": 2}}],
    }
    change(json.dumps(cluster))
    with live:
        overview = visit(live.ready(), "/")
        assert "GPUs held and idle 2 " in overview.words
        idle = visit(live, overview.links("Who holds them")[0])
        assert "GPUs idle for 2 h 4 GPU hours and $8.00 lost" in idle.words and "busy" not in idle.words
        assert "Why is train waiting?" in visit(live, idle.links("^train$")[0]).words
        assert "No job is known to be idle" in visit(live, "/jobs?idle=6h").words
        assert "must be a span" in visit(live, "/jobs?idle=long", 400).words


def test_a_story_is_drawn_to_scale_and_leaves_out_an_earlier_job_with_its_id(live, change):
    now = time.time()

    def episode(since, until, reason, **more):
        return Wait("train", "02000000", "train", "ann", ("02000000",), now - since, now - until, reason, **more)

    preemption = Interruption("train", "preempted", at=now - 100, job="02000000", by="urgent")
    episodes = [episode(9000, 8000, "quota"), episode(500, 400, "full"), episode(400, 100, RUNNING)]
    with closing(HistoryWriter(live.history)) as history:
        history.book({}, {}, [*episodes, episode(100, 100, "preempted", interruption=preemption)])
    change(f"taken_at: {now}\njobs: [{{id: '02000000', name: train, user: ann, age_seconds: 500}}]")
    with live:
        page = visit(live.ready(), "/waiting?job=02000000")
        assert re.findall(r'<svg class="(\w+)" x="([\d.]+)%" width="([\d.]+)%"', page) == [
            ("waited", "0.0", "25.0"),
            ("ran", "25.0", "75.0"),
            ("interrupted", "99.2", "0.8"),
        ]
        assert page.links("^urgent$") and "quota" not in page.words


def test_a_cluster_that_karpenter_scales_shows_its_pools(tmp_path):
    with Server(tmp_path, "--file", ROOT / "examples/karpenter.yaml") as server:
        words = visit(server.ready(), "/scaling").words
        assert "Scaled by Karpenter" in words and "gpu at limit 1 0 0 4/4 GPU" in words
        assert "Karpenter or an operator decides" in visit(server, "/node?name=gpu-x7k2p").words
