"""What the demo does and says."""

import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

import click

from roomfor.clients.ray.settings import ray_program
from roomfor.clients.server_address import READER_TOKEN, token_from
from roomfor.core.decide import decide
from roomfor.demo.stage import Stage, staged
from roomfor.errors import MissingExtraError, RoomforError, SourceError
from roomfor.model.snapshot import Snapshot
from roomfor.sources.ray.source import RaySource
from roomfor.views.status.answer import status_answer
from roomfor.views.status.text import status_text
from roomfor.views.why.answer import why_answer
from roomfor.views.why.text import why_text
from roomfor.web.peers import socket_table

_HERE = Path(__file__).parent
_PATIENCE_SECONDS = 240
_HEAD_FLAGS = (
    "--head --no-monitor --block --num-cpus=0 --num-gpus=0 --node-ip-address=127.0.0.1 --include-dashboard=false "
    "--disable-usage-stats --object-store-memory=100000000 --dashboard-agent-listen-port=0 "
    "--min-worker-port=0 --max-worker-port=0 --include-log-monitor=false"
)


class _OverError(Exception):
    """The time is up, or the user has stopped the demo."""


def run_demo(listener: socket.socket, duration: float | None, stop: threading.Event, watched: bool) -> None:
    """`watched`: a person is at the terminal, so the story pauses to be read, and repeats."""
    ray = ray_program()
    if ray is None or find_spec("ray") is None:
        raise MissingExtraError("The demo", "ray")
    table = socket_table()  # of the network that the dashboard's readers are in
    with suppress(_OverError), staged() as stage, closing(RaySource(stage.address)) as source:
        story = _Story(stage, source, stop, time.monotonic() + (duration or float("inf")), 20 if watched else 0)
        story.set_up(ray, listener, table)
        story.tell()
        while watched or duration:
            story.say("That is the whole story. It starts again in half a minute; Ctrl-C ends the demo.")
            story.pause(30)
            story.tell()
    click.secho("\nThe demo is over, and every process that it started has ended.", bold=True)


class _Story:
    def __init__(self, stage: Stage, source: RaySource, stop: threading.Event, deadline: float, reading: float) -> None:
        self._stage, self._source, self._stop = stage, source, stop
        self._deadline, self._reading_seconds = deadline, reading
        self._running: dict[str, subprocess.Popen[str]] = {}
        self._lines: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
        self._last_words: dict[str, str] = {}
        self._steps_done = 0

    def set_up(self, ray: str, listener: socket.socket, table: socket.socket | None) -> None:
        self.say("Starting a private Ray head with no workers, and `roomfor autoscale` in place of Ray's autoscaler.")
        address = self._stage.address
        self._start("Ray's head", [ray, "start", f"--port={address.rpartition(':')[2]}", *_HEAD_FLAGS.split()])
        self._until(lambda snapshot: bool(snapshot.nodes))
        sockets = {"--listen-fd": listener.fileno()} | ({"--socket-table-fd": table.fileno()} if table else {})
        autoscale = f"-m roomfor autoscale --ray {address} --interval 1 --config".split()
        command = [sys.executable, *autoscale, str(_HERE / "cluster.yaml")]
        command += [f"{flag}={descriptor}" for flag, descriptor in sockets.items()]
        self._stage.polite.append(self._start("autoscale", command, pass_fds=list(sockets.values())))
        self._start("the job", [sys.executable, "-P", str(_HERE / "workload.py")], stdin=subprocess.PIPE)
        self._until(lambda snapshot: bool(snapshot.node_types))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.say(f"Open the dashboard at {url}, or try `roomfor status --server {url}`.")
        if token_from(READER_TOKEN):
            self.say(f"{READER_TOKEN} is set, so the browser asks for it: it is the password, with any user name.")

    def tell(self) -> None:
        self.say("A job asks for two actors with a pretend GPU each, and a task with 8. Workers launch from zero.")
        self._step("submit")
        self._step("submit more")
        self.say("The actors run, one on each worker. Now the job asks for a task with 2 GPUs.")
        snapshot = self._until(
            lambda now: {each.name for each in now.demands} == {"pretrain", "finetune"} and len(now.holders) == 2
        )
        report = decide(snapshot, "fast")
        self._show("roomfor status", status_text(status_answer(report)))
        self.say("To `ray status` both tasks are just pending. One can never run, and one is nearly there:")
        self._show("roomfor why", why_text(why_answer(report)))
        self.pause(self._reading_seconds)
        self.say("Following the remedy, the job stops one actor.")
        self._step("make room")
        self.say("finetune has run. The job finishes, and idle workers are drained and removed.")
        self._step("finish")
        self._until(lambda now: all(node.head for node in now.nodes))
        self.pause(3)
        self.say("Back to zero workers.")

    def say(self, text: str) -> None:
        click.secho(f"\n==> {text}", fg="cyan", bold=True)

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self._wait(lambda: time.monotonic() >= end)

    def _show(self, command: str, output: str) -> None:
        click.echo(f"\n$ {command}\n{output}")

    def _start(self, name: str, command: list[str], **options: object) -> subprocess.Popen[str]:
        process = self._running[name] = self._stage.start(command, **options)

        def relay() -> None:
            for line in process.stdout or ():
                self._lines.put((name, line.rstrip()))

        threading.Thread(target=relay, daemon=True).start()
        return process

    def _step(self, step: str) -> None:
        done_before = self._steps_done
        with suppress(BrokenPipeError):  # the wait then says why the job ended
            print(step, file=self._running["the job"].stdin, flush=True)
        self._wait(lambda: self._steps_done > done_before)

    def _until(self, holds: Callable[[Snapshot], bool]) -> Snapshot:
        seen: list[Snapshot] = []

        def check() -> bool:
            with suppress(SourceError):
                seen[:] = [self._source.observe(names=True)]
                return holds(seen[0])
            return False

        self._wait(check)
        return seen[0]

    def _wait(self, done: Callable[[], bool]) -> None:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while True:
            self._relay_lines()
            if self._stop.is_set() or time.monotonic() > self._deadline:
                raise _OverError
            if done():
                return
            for name, process in self._running.items():
                if process.poll() is not None:
                    raise RoomforError(f"The demo cannot go on, since {name} ended: {self._last_words.get(name)}")
            if time.monotonic() > give_up:
                raise RoomforError(f"The demo made no progress in {_PATIENCE_SECONDS} s. Is this machine overloaded?")
            self._stop.wait(0.3)

    def _relay_lines(self) -> None:
        while not self._lines.empty():
            name, line = self._lines.get()
            if name == "autoscale":
                click.echo(f"    autoscale: {line}")
            elif name == "the job" and line == "done":
                self._steps_done += 1
            if line.strip():
                self._last_words[name] = line
