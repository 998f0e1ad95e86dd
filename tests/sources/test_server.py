"""A client and a server of different releases. A small HTTP server plays the other release."""

import json
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from roomfor.errors import SourceError
from roomfor.sources.server import ServerSource
from roomfor.sources.snapshot_file import FORMAT_VERSION
from roomfor.views.answer import JSON_VERSION
from roomfor.views.inquiry import PastWaits


@contextmanager
def server_that_answers(body, status=200):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with closing(ServerSource(f"http://127.0.0.1:{server.server_port}")) as source:
                yield source
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("version", "advice"), [(1, "Upgrade the server"), (FORMAT_VERSION + 1, "Upgrade roomfor here")]
)
def test_a_snapshot_of_another_version_says_which_side_to_upgrade(version, advice):
    with server_that_answers({"version": version}) as source, pytest.raises(SourceError, match=advice):
        source.observe()


def test_an_answer_of_a_later_version_says_to_upgrade_the_client():
    with server_that_answers({"version": JSON_VERSION, "earlier": []}) as source:
        assert source.ask("waits", PastWaits, who="train").earlier == []
    with server_that_answers({"version": JSON_VERSION + 1}) as source, pytest.raises(SourceError, match="roomfor here"):
        source.ask("waits", PastWaits, who="train")


def test_a_server_without_a_route_is_to_be_upgraded():
    with server_that_answers({"detail": "Not Found"}, 404) as source, pytest.raises(SourceError, match="upgrade it"):
        source.ask("waits", PastWaits, who="train")
