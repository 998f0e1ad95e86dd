"""The pages, the API, the metrics and the history of a Slurm cluster, from a real server."""

import pytest

from tests.rigs.server import Server
from tests.support import ROOT, eventually, roomfor_json

pytestmark = pytest.mark.real
COMMAND = "scontrol update JobId=5 TimeLimit=1:50:00"


def test_the_server_answers_as_it_does_for_any_source(tmp_path):
    with Server(tmp_path, "--file", ROOT / "examples/slurm") as server:
        get = server.ready().client.get
        for path in ("/", "/waiting", "/jobs", "/queues", "/nodes", "/node?name=gpu2", "/cost", "/scaling"):
            assert get(path).status_code == 200, path
        assert 'reason="queued"' in get("/metrics").text
        assert "The largest job" in get("/fit?resources=GPU%3D2&time=90&user=ann").text
        answers = [get(f"/api/v1/fit?GPU=2&user=ann&time={time}").json()["answer"] for time in ("90", "4:00:00")]
        assert answers == ["yes", "no"] and get("/api/v1/fit?GPU=2&time=soon").status_code == 400
        assert roomfor_json("why", "5", "--server", server.url)["waiting"][0]["remedy_records"][0]["command"] == COMMAND
        cost = eventually(lambda: get("/api/v1/cost?by=user").json()["rows"])
        assert {"bob", "dee"} <= {row["name"] for row in cost}
    assert COMMAND in roomfor_json("why", "sweep", "--history", server.history)["waiting"][0]["remedies"][0]
