import time

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.rigs.ray import free_port
from tests.rigs.server import Server
from tests.support import eventually, roomfor, roomfor_json
from tests.web.conftest import CLUSTER


@pytest.mark.parametrize(
    ("route", "arguments"),
    [
        ("status", ["status"]),
        ("why?who=train", ["why", "train"]),
        ("queues?name=search", ["queues", "search"]),
        ("fit?GPU=2&count=5", ["fit", "GPU=2", "--count", "5"]),
        ("fit?bundle=2*GPU=2&strategy=STRICT_SPREAD", ["fit", "--bundle", "2*GPU=2", "--strategy", "STRICT_SPREAD"]),
        ("plan", ["plan"]),
        ("jobs?state=waiting&sort=job", ["jobs", "--state", "waiting", "--sort", "job"]),
    ],
)
def test_a_route_returns_the_commands_json_as_openapi_describes_it(server, route, arguments):
    served, printed = server.client.get(f"/api/v1/{route}").json(), roomfor_json(*arguments, "--file", CLUSTER)
    printed.pop("cpu_seconds", None)
    assert served == printed
    document = server.client.get("/openapi.json").json()
    schema = document["paths"][f"/api/v1/{route.partition('?')[0]}"]["get"]["responses"]["200"]["content"][
        "application/json"
    ]["schema"]
    assert schema["$ref"]
    jsonschema.validate(served, schema | {"components": document["components"]})


def test_the_openapi_document_is_valid_and_only_agents_may_post(server):
    document = server.client.get("/openapi.json").json()
    validate(document)
    assert [path for path, methods in document["paths"].items() if set(methods) != {"get"}] == ["/api/v1/agents"]


@pytest.mark.parametrize(
    "route",
    [
        "fit?GPU=lots",
        "fit?GPU=1&count=x",
        "fit",
        "why?who=nobody",
        "queues?name=x",
        "why?at=soon",
        "why?at=9999-12-31T23:59-23:59",
        "fit?GPU=1&queue=none",
        pytest.param(f"fit?CPU={'+' * 20_000}x", id="20,000 spaces"),
    ],
)
def test_bad_input_is_a_400_with_a_message(server, route):
    reply = server.client.get(f"/api/v1/{route}")
    assert reply.status_code == 400 and reply.json()["error"]


def test_commands_read_from_a_server(server):
    assert roomfor_json("why", "--server", server.url) == roomfor_json("why", "--file", CLUSTER)
    gone = roomfor("status", "--server", f"127.0.0.1:{free_port()}")
    assert gone.returncode == 1 and "Is `roomfor serve` running there?" in gone.stderr


def test_without_a_token_only_loopback_names_are_answered(server):
    assert server.client.get("/", headers={"Host": "rebound.example"}).status_code == 403
    assert server.client.get("/", headers={"Host": "localhost:1234"}).status_code == 200
    assert server.client.post("/api/v1/agents", json={}).status_code == 401


def test_another_address_needs_a_token_and_a_taken_port_is_named(server):
    exposed = roomfor("serve", "--file", CLUSTER, "--host", "0.0.0.0", env={"ROOMFOR_TOKEN": ""})
    assert exposed.returncode == 2 and "ROOMFOR_TOKEN" in exposed.stderr
    taken = roomfor("serve", "--file", CLUSTER, "--port", server.port)
    assert taken.returncode == 1 and "Choose another --port" in taken.stderr


def test_each_token_opens_only_its_own_door(tmp_path):
    tokens = {"ROOMFOR_TOKEN": "reader-secret", "ROOMFOR_AGENT_TOKEN": "agent-secret"}
    report = {"names": ["w1"], "interval_seconds": 10, "measurement": {}}
    with Server(tmp_path, "--file", CLUSTER, env=tokens) as server:
        client = server.ready().client
        for token, reads, reports in (("", 401, 401), ("reader-secret", 200, 401), ("agent-secret", 401, 204)):
            headers = {"Authorization": f"Bearer {token}".strip()}
            assert {
                client.get(path, headers=headers).status_code for path in ("/", "/metrics", "/api/v1/snapshot")
            } == {reads}
            assert client.post("/api/v1/agents", json=report, headers=headers).status_code == reports
        assert client.post("/api/v1/agents", content=b" " * 300_000, headers=headers).status_code == 400
        assert client.get("/", auth=("anyone", "reader-secret")).status_code == 200
        assert "ROOMFOR_TOKEN" in roomfor("status", "--server", server.url).stderr
        assert roomfor_json("status", "--server", server.url, env=tokens)["nodes"]
    assert "secret" not in server.log.read_text()


def test_before_the_first_reading_the_cause_is_given(tmp_path):
    with Server(tmp_path, "--ray", f"127.0.0.1:{free_port()}") as server:
        eventually(lambda: "connection refused" in server.client.get("/api/v1/status").json()["error"])
        assert {server.client.get(path).status_code for path in ("/", "/readyz", "/api/v1/status")} == {503}


def test_a_failed_read_keeps_the_last_reading_and_marks_it_stale(live, change):
    with live:
        live.ready()
        change("nodes: [")
        status = eventually(lambda: (answer := live.client.get("/api/v1/status").json()).get("stale") and answer)
        assert len(status["nodes"]) == 8 and status["warnings"][0].startswith("Stale")
        assert "Stale" in roomfor("why", "--server", live.url).stdout
        assert live.client.get("/api/v1/fit?CPU=1").json()["answer"] == "unknown"
        assert "Unknown: " in live.client.get("/fit?resources=CPU%3D1").text
        assert roomfor("fit", "CPU=1", "--server", live.url).stdout.startswith("Unknown")
        metrics = live.client.get("/metrics").text
        assert "roomfor_data_fresh 0.0" in metrics and "roomfor_waiting" not in metrics


def test_why_at_an_earlier_time_survives_a_restart(live, change, tmp_path):
    def names(*arguments):
        result = roomfor("why", "--json", "--at", *arguments)
        return result.returncode == 0 and "train" in result.stdout

    with live:
        eventually(lambda: names("0s ago", "--server", live.url))
        earlier = str(time.time())
        change("nodes: []")
        eventually(lambda: not names("0s ago", "--server", live.url))
    assert names(earlier, "--history", live.history)
    with live:
        assert "as it was at" in live.ready().client.get("/waiting", params={"at": earlier}).text
        assert "nothing for" in roomfor("why", "--at", "3d ago", "--server", live.url).stderr


def test_a_history_that_cannot_be_written_is_only_a_warning(tmp_path):
    (tmp_path / "file").touch()
    with Server(tmp_path, "--file", CLUSTER, "--history", tmp_path / "file" / "history") as server:
        eventually(lambda: "Monitoring goes on" in server.client.get("/").text)
        assert server.client.get("/readyz").is_success
