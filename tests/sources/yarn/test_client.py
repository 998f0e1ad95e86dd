"""Failures that a healthy ResourceManager does not produce, from a small server that stands in for one."""

import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from roomfor.errors import InputError, SourceError
from roomfor.sources.yarn import client
from roomfor.sources.yarn.source import YarnSource
from tests.sources.yarn.replies import apps, capacity, leaf, node, nodes, size

REPLIES = {"scheduler": capacity(leaf()), "nodes": nodes(node("n", size(1024, 1))), "apps": apps()}
REPLIES["info"] = {"clusterInfo": {"haState": "ACTIVE"}}


@pytest.fixture
def serve():
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            do_GET = answer

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def send(request, body=b"", status=200, **headers):
    request.send_response(status)
    for name, value in ({"Content_Length": len(body)} | headers).items():
        request.send_header(name.replace("_", "-"), value)
    request.end_headers()
    request.wfile.write(body)


def healthy(request):
    reply = REPLIES.get(urlsplit(request.path).path.removeprefix("/ws/v1/cluster/"))
    send(request, json.dumps(reply).encode(), 200 if reply else 404)


def trickle(request):
    send(request, Content_Length=100)
    for _ in range(12):
        request.wfile.write(b" ")
        time.sleep(0.1)


def observe(*urls, **options):
    with closing(YarnSource(urls, **options)) as source:
        return source.observe(names=True)


def test_only_unfinished_applications_are_asked_for_as_the_given_user(serve):
    asked = {}

    def record(request):
        asked[urlsplit(request.path).path] = parse_qs(urlsplit(request.path).query)
        healthy(request)

    observe(serve(record), user="a&b")
    assert asked["/ws/v1/cluster/apps"] == {
        "states": ["NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"],
        "user.name": ["a&b"],
    }


@pytest.mark.parametrize("typed", ["{}/", "{}/cluster/apps?x=1", "{}/ws/v1/cluster", "{}/ui2/#/queues", " {} ,"])
def test_an_address_copied_from_the_browser_works(serve, typed):
    url = serve(healthy)
    assert observe(typed.format(url)).source == observe(url.removeprefix("http://")).source == f"YARN at {url}"


def test_a_source_moves_on_when_the_active_one_fails(serve):
    state = {"up": True}
    first = serve(lambda request: healthy(request) if state["up"] else send(request, status=503))
    second = serve(healthy)
    with closing(YarnSource([first, second])) as source:
        assert source.observe().source.endswith(first)
        state["up"] = False
        assert source.observe().source.endswith(second)


def test_a_standby_that_answers_is_not_taken_for_an_empty_cluster(serve):
    standby = serve(lambda request: send(request, b'{"clusterInfo": {"haState": "STANDBY"}, "nodes": null}'))
    assert observe(standby, serve(healthy)).nodes
    with pytest.raises(SourceError, match="it is STANDBY"):
        observe(standby)


def test_an_old_standby_points_to_the_active_one_with_refresh(serve):
    active = serve(healthy)
    standby = serve(lambda request: send(request, b"This is standby RM.", Refresh=f"3; url={active}{request.path}"))
    assert observe(standby).source.endswith(active)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda request: send(request, b"<!DOCTYPE html><form>"), "login page"),
        (lambda request: send(request, status=302, Location="/sso?next=x"), "login page"),
        (lambda request: send(request, b"<?xml version='1.0'?><scheduler/>"), "XML, not JSON"),
        (lambda request: send(request, b'{"scheduler": {"sched'), "cut off"),
        (lambda request: send(request, b'{"scheduler": {', Content_Length=999), "cut off"),
        (lambda request: send(request, b'{"status": "ok"}'), "not a ResourceManager's"),
        (lambda request: send(request, status=307, Location=request.path), "redirect to each other"),
        (lambda request: send(request, b" " * 5000), "over the limit"),
        (lambda request: time.sleep(1), "timed out after 0.5 s"),
        (trickle, "did not finish"),
    ],
)
def test_a_bad_reply_names_its_cause_and_never_the_password(serve, monkeypatch, answer, cause):
    for name, value in {"SILENCE_SECONDS": 0.5, "REPLY_SECONDS": 1.05, "MAX_REPLY_BYTES": 4096}.items():
        monkeypatch.setattr(client, name, value)
    with pytest.raises(SourceError, match=cause) as raised:
        observe(serve(answer).replace("//", "//ann:hunter2@"))
    assert "hunter2" not in str(raised.value)


def test_bytes_that_are_not_text_are_named_and_never_replaced(serve):
    with pytest.raises(SourceError, match="not UTF-8 at byte 15"):
        observe(serve(lambda request: send(request, b'{"scheduler": "\xff"}')))


@pytest.mark.parametrize("url", ["", "ftp://localhost", "http://", "localhost:port", "localhost:99999"])
def test_a_wrong_url_is_bad_input(url):
    with pytest.raises(InputError, match="URL such as"):
        YarnSource([url])
