import resource
import socket
from contextlib import ExitStack

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.rigs.server import Server
from tests.support import eventually
from tests.web.conftest import CLUSTER

UNFINISHED = [
    b"",
    b"GET / HTTP/1.1\r\nHost: local",
    b"POST /api/v1/agents HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer t\r\nContent-Length: 9\r\n\r\n{",
]


def figure(server, name):
    # On a new connection: the client's kept one is the quietest, so the server closes it first to make room.
    families = text_string_to_metric_families(httpx.get(f"{server.url}/metrics", trust_env=False, timeout=30).text)
    return next(each.value for family in families for each in family.samples if each.name == f"roomfor_{name}")


def test_idle_connections_past_the_descriptor_limit_stop_neither_the_loop_nor_metrics(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(4096, hard)), hard))
    with Server(tmp_path, "--file", CLUSTER, env={"ROOMFOR_AGENT_TOKEN": "t"}) as server, ExitStack() as clients:
        process = psutil.Process(server.ready().process.pid)
        process.rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        for number in range(1100):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.sendall(UNFINISHED[number % len(UNFINISHED)])
        rounds = figure(server, "rounds_total")
        assert 100 < process.num_fds() < 512
        eventually(lambda: process.num_fds() < 50)
        assert figure(server, "rounds_total") > rounds and figure(server, "failed_rounds_total") == 0
    assert len(server.log.read_text().splitlines()) == 1
