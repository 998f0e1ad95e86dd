"""Who may read a server that has no token, and where a token is sent."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from roomfor.web.peers import Peers, socket_table
from tests.rigs.server import Server
from tests.support import require, roomfor
from tests.web.conftest import CLUSTER

NOBODY = 65534
AS_NOBODY = f"""
import encodings.idna, http.client, os, sys
os.setuid({NOBODY})
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
connection.request("GET", sys.argv[2], headers=dict(each.split(": ") for each in sys.argv[3:]))
reply = connection.getresponse()
print(reply.status, reply.read().decode())
"""


def as_another_account(server, path, *headers):
    require(os.geteuid() == 0, "root, to act as another account")
    return subprocess.check_output([sys.executable, "-c", AS_NOBODY, str(server.port), path, *headers], text=True)


@pytest.mark.real
@pytest.mark.suite("root")
def test_another_account_is_told_how_it_can_be_shared_and_gets_only_probes_and_metrics(server):
    for path in ("/", "/api/v1/snapshot", "/api/v1/cost", "/waiting", "/openapi.json"):
        refusal = as_another_account(server, path)
        assert refusal.startswith("403") and "ROOMFOR_TOKEN" in refusal and server.client.get(path).is_success
    assert "not shared</h1>" in as_another_account(server, "/", "Accept: text/html")
    for path in ("/healthz", "/readyz", "/metrics"):
        assert as_another_account(server, path).startswith("200")


@pytest.mark.real
@pytest.mark.suite("root")
def test_a_proxys_headers_do_not_make_another_account_the_owner(server):
    with socket.create_connection(("127.0.0.1", server.port)) as owners:
        claim = f"X-Forwarded-For: 127.0.0.1:{owners.getsockname()[1]}"
        assert as_another_account(server, "/api/v1/status", claim).startswith("403")


@pytest.mark.real
@pytest.mark.suite("root")
def test_a_token_shares_it_and_whoever_used_sudo_owns_it(tmp_path):
    with Server(tmp_path, "--file", CLUSTER, env={"ROOMFOR_TOKEN": "t"}) as server:
        assert as_another_account(server.ready(), "/api/v1/status", "Authorization: Bearer t").startswith("200")
    with Server(tmp_path, "--file", CLUSTER, env={"SUDO_UID": str(NOBODY)}) as server:
        assert as_another_account(server.ready(), "/api/v1/status").startswith("200")


@pytest.mark.parametrize("find_table", [socket_table, lambda: None], ids=["by asking Linux", "by listing processes"])
def test_an_open_socket_is_the_owners_and_a_closed_one_is_nobodys(find_table):
    peers = Peers(find_table())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            ends = client.getsockname(), listener.getsockname()
            assert asyncio.run(peers.is_owner(*ends))
        assert not asyncio.run(peers.is_owner(*ends))
        assert not asyncio.run(peers.is_owner(listener.getsockname(), ("127.0.0.1", 1)))


def test_no_credential_for_this_machine_goes_to_a_proxy(server, tmp_path):
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(502)

    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(
        f"{{current-context: c, clusters: [{{name: c, cluster: {{server: '{server.url}'}}}}], "
        "users: [{name: c, user: {token: t}}], contexts: [{name: c, context: {cluster: c, user: c}}]}"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        env = {
            "http_proxy": f"http://127.0.0.1:{proxy.server_port}",
            "no_proxy": "",
            "NO_PROXY": "",
            "ROOMFOR_TOKEN": "t",
        }
        assert roomfor("status", "--server", f"localhost:{server.port}", env=env).returncode == 0
        for flags in (["--yarn", server.url.replace("//", "//ann:Hunter2@")], ["--kubeconfig", kubeconfig]):
            failure = roomfor("status", *flags, env=env).stderr
            assert "404" in failure and "Hunter2" not in failure
        proxy.shutdown()
    assert asked == []
