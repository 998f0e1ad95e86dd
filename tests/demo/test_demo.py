import os
import re
import signal
import subprocess

import httpx
import psutil
import pytest

from tests.rigs.ray import RayCluster
from tests.support import ROOMFOR, roomfor_json

pytestmark = pytest.mark.real


def narration_until(demo, words):
    said = ""
    while words not in said:
        line = demo.stdout.readline()
        assert line, said
        said += line
    return said


def alive(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def test_the_story_runs_from_zero_to_zero_beside_the_users_own_ray():
    with RayCluster("--no-monitor") as own:
        demo = own.spawn([ROOMFOR, "demo"], {"ROOMFOR_TOKEN": "secret"}, stdout=subprocess.PIPE, text=True)
        said = narration_until(demo, "Following the remedy")
        started = psutil.Process(demo.pid).children(recursive=True)
        url = re.search(r"Open the dashboard at (\S+),", said)[1]
        assert httpx.get(url, trust_env=False).status_code == 401
        assert "Fleet cost" in httpx.get(url, auth=("me", "secret"), trust_env=False).text
        said += demo.stdout.read()
        assert demo.wait() == 0
        for words in (
            "Launching 2 gpu2 nodes",
            "too_large",
            "fragmented",
            "stop actor Embedder",
            "Removed",
            "Back to zero",
        ):
            assert words in said, said
        assert len(started) > 5 and alive(started) == []
        assert len(roomfor_json("status", env=own.env)["nodes"]) == 1


def test_ctrl_c_while_workers_start_leaves_no_process():
    with subprocess.Popen(
        [ROOMFOR, "demo", "--duration", "250"], stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as demo:
        narration_until(demo, "Launching")
        started = psutil.Process(demo.pid).children(recursive=True)
        os.killpg(demo.pid, signal.SIGINT)
        assert "The demo is over" in demo.stdout.read() and demo.wait() == 0
    assert started and alive(started) == []
