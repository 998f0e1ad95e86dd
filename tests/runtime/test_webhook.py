import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.rigs.server import Server
from tests.support import ROOMFOR, eventually

NODE = "nodes: [{name: w, resources: {GPU: 1}, available: {}}]\njobs: [{id: j, name: '<!channel>', user: ann}]\n"
WAITS = NODE + "holders: [{name: old, node: w, resources: {GPU: 1}}]\ndemands: [{name: a, job: j, resources: {GPU: 1}}]"
RUNS = NODE + "holders: [{name: a, job: j, node: w, resources: {GPU: 1}}]"


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.asked.set()
            server.may_answer.wait(60)
            if server.status == 200:
                server.messages.append(body)
            self.send_response(server.status)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.status, server.asked, server.may_answer = [], 200, threading.Event(), threading.Event()
        server.env = {"ROOMFOR_WEBHOOK": f"http://127.0.0.1:{server.server_port}/Hunter2"}
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def write(folder, text):
    (folder / "new").write_text(text)
    return (folder / "new").replace(folder / "cluster.yaml")


def rounds(server):
    return float(server.client.get("/metrics").text.partition("\nroomfor_rounds_total ")[2].split()[0])


def test_a_wait_and_its_end_are_each_posted_once_across_a_restart(tmp_path, receiver):
    server = Server(tmp_path, "--file", write(tmp_path, WAITS), "--notify-after", "0s", env=receiver.env)
    with server:
        (message,) = eventually(lambda: list(receiver.messages))
        assert (message["kind"], message["user"], message["reason"]) == ("waiting", "ann", "full")
        assert "old" in message["remedy"] and "full" in server.client.get(message["link"]).text
    with server:
        eventually(lambda: rounds(server) > 5)
        write(tmp_path, RUNS)
        eventually(lambda: receiver.messages[-1]["kind"] == "started")
    assert len(receiver.messages) == 2


def test_a_receiver_that_hangs_and_fails_does_not_stop_the_loop_and_a_storm_is_one_message(tmp_path, receiver):
    storm = WAITS + "\ngangs: [" + ", ".join(f"{{name: g{n}, bundles: [{{GPU: 9}}]}}" for n in range(40)) + "]"
    receiver.status = 500
    receiver.may_answer.clear()
    flags = "--file", write(tmp_path, storm), "--notify-after", "0s", "--webhook-format", "slack"
    with Server(tmp_path, *flags, env=receiver.env) as server:
        assert receiver.asked.wait(60)
        before = rounds(server)
        eventually(lambda: rounds(server) > before + 3)
        receiver.may_answer.set()
        eventually(lambda: "answered 500" in server.log.read_text())
        receiver.status = 200
        (message,) = eventually(lambda: list(receiver.messages))
    assert "41 jobs: 40 cannot start" in message["text"] and "&lt;!channel&gt;" in message["text"]
    assert "Hunter2" not in server.log.read_text() and len(receiver.messages) == 1


def test_watch_prints_only_the_users_own_news(tmp_path):
    path = write(tmp_path, WAITS + "\ngangs: [{name: anothers, bundles: [{GPU: 9}]}]")
    command = [ROOMFOR, "watch", "--user", "ann", "--notify-after", "0s", "--interval", "0.1", "--file", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        assert "(user ann) has waited 0 s: full." in watch.stdout.readline()
        write(tmp_path, RUNS)
        assert "has started" in watch.stdout.readline()
        watch.terminate()
        assert watch.wait() == 0
