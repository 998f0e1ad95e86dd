"""Keeps measuring this container, and tells a server and Prometheus."""

import logging
import os
import socket
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from threading import Event

import msgspec
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from roomfor.clients.server_address import ServerAddress
from roomfor.errors import InputError
from roomfor.model.measurement import AgentReport, Measurement
from roomfor.probe.machine import Probe
from roomfor.views.machine.metrics import machine_metrics

ROUTE = "/api/v1/agents"
_TIMEOUT_SECONDS = 5
_log = logging.getLogger("roomfor")


class Agent(Collector):
    """Uses the standard library's HTTP client, since every megabyte here is paid for on every node."""

    def __init__(self, probe: Probe, node: str | None, server: ServerAddress | None, token: str | None) -> None:
        if server and not token:
            raise InputError("Set ROOMFOR_AGENT_TOKEN to the value that the server has in the same variable.")
        self._probe, self._server, self._token = probe, server, token
        guesses = (os.environ.get("RAY_CLOUD_INSTANCE_ID"), os.environ.get("NODE_NAME"), socket.gethostname())
        self._names = (node,) if node else tuple(name for name in guesses if name)
        self._named_by_user = bool(node)
        self._latest: Measurement | None = None

    def collect(self) -> Iterator[Metric]:
        return machine_metrics({self._names[0]: self._latest} if self._latest else {})

    def run(self, interval: float, stop: Event) -> None:
        outcome = None
        pause = min(interval, 0.5)
        while not stop.wait(pause):
            self._latest, pause = self._probe.read(), interval
            if self._server and (latest := self._send(self._server, self._latest, interval)) != outcome:
                _log.info(outcome := latest)

    def _send(self, server: ServerAddress, reading: Measurement, interval: float) -> str:
        connect = HTTPSConnection if server.secure else HTTPConnection
        connection = connect(server.host, server.port, timeout=_TIMEOUT_SECONDS)
        try:
            connection.connect()
            # The address from which the server is reached is the one that the cluster knows too.
            names = self._names if self._named_by_user else (*self._names, connection.sock.getsockname()[0])
            headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
            connection.request(
                "POST", server.path + ROUTE, msgspec.json.encode(AgentReport(names, interval, reading)), headers
            )
            reply = connection.getresponse()
        except (OSError, HTTPException) as error:
            return f"Cannot reach {server}: {error}. Still measuring, and trying again every {interval:g} s."
        finally:
            connection.close()
        if reply.status in (401, 403):
            return f"{server} refused the token. ROOMFOR_AGENT_TOKEN must be the same here and there."
        return f"Reporting to {server} as {names[0]}." if reply.status < 300 else f"{server} answered {reply.status}."
