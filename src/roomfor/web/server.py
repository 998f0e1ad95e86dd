"""Runs the HTTP server and the history recorder beside the control loop."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn

from roomfor.clients.server_address import READER_TOKEN, ServerAddress
from roomfor.errors import InputError
from roomfor.runtime.history_place import Cluster
from roomfor.runtime.monitor import Monitor
from roomfor.runtime.recorder import Recorder
from roomfor.runtime.webhook import Webhook
from roomfor.storage.history import History
from roomfor.storage.history_file import HistoryError, WrongFileError
from roomfor.storage.history_writer import HistoryWriter, TakenError
from roomfor.web.access import Access, Tokens
from roomfor.web.app import create_app
from roomfor.web.connections import ACCEPTED_AT_ONCE, LimitedConnection, LimitedServer
from roomfor.web.listener import listen
from roomfor.web.options import DashboardOptions
from roomfor.web.peers import Peers, socket_table
from roomfor.web.readings import Readings
from roomfor.web.tenants import Tenants

if TYPE_CHECKING:
    from roomfor.clients.kubernetes.client import Client

_SHUTDOWN_SECONDS = 2
_LAST_WRITE_SECONDS = 20  # Kubernetes waits 30


@contextmanager
def serving(
    monitor: Monitor,
    options: DashboardOptions,
    cluster: Cluster,
    *,
    scales: bool = False,
    token_checker: "Client | None" = None,
) -> Iterator[ServerAddress]:
    tokens = Tokens.for_host(options.host)
    with ExitStack() as stack:
        given = socket.socket(fileno=options.listen_fd) if options.listen_fd else None
        listener = stack.enter_context(given or listen(options.host, options.port))
        address = ServerAddress(False, options.host, listener.getsockname()[1], "")
        table = socket.socket(fileno=options.socket_table_fd) if options.socket_table_fd else socket_table()
        peers = Peers(table and stack.enter_context(table))
        writer = None
        if options.history_days != 0:
            writer = stack.enter_context(closing(_history_writer(options, cluster, address, scales)))
        recorder = Recorder(monitor, writer)
        readings = Readings(monitor, recorder, History(writer.path) if writer else None)
        stack.callback(readings.workers.close)
        stop, tenants = threading.Event(), None
        if token_checker:
            if tokens.reader is None:
                raise InputError(f"--kube-tokens shares the server, so it needs {READER_TOKEN} for its owner.")
            tenants = Tenants(token_checker, readings, create_app)
        server = _server(Access(create_app(readings), tokens, peers, tenants))
        answering = threading.Thread(target=server.run, args=([listener],), name="server", daemon=True)
        recording = threading.Thread(target=recorder.run, args=(stop,), name="recorder", daemon=True)
        if options.webhook:
            memory = Path(f"{options.history or cluster.default_history()}-told")
            dashboard = options.public_url or str(address)
            webhook = Webhook(options.webhook, options.webhook_format, options.notify_after, dashboard, memory)
            telling = threading.Thread(target=webhook.run, args=(monitor, stop), name="webhook", daemon=True)
            telling.start()
            stack.callback(telling.join, _SHUTDOWN_SECONDS)
        answering.start()
        recording.start()
        logging.getLogger("roomfor").info("The dashboard is at %s", address)
        try:
            yield address
        finally:
            server.should_exit = True
            stop.set()
            answering.join(2 * _SHUTDOWN_SECONDS)
            recording.join(_LAST_WRITE_SECONDS)


def _history_writer(options: DashboardOptions, cluster: Cluster, address: ServerAddress, scales: bool) -> HistoryWriter:
    """Only a file that the user named, and that is wrong, keeps a server from starting."""
    writer = HistoryWriter(
        Path(options.history) if options.history else cluster.default_history(),
        options.history_days,
        options.history_mib,
        cluster=cluster.key if cluster.is_certain else None,
        adopt=options.adopt_history,
        writer=f"the roomfor at {address} (process {os.getpid()} on {socket.gethostname()})",
    )
    try:
        writer.claim()
    except HistoryError as error:
        # A scaler waits for its turn instead, since it may be the standby of the one that writes.
        if options.history and (isinstance(error, WrongFileError) or (isinstance(error, TakenError) and not scales)):
            raise
    return writer


def _server(app: Access) -> LimitedServer:
    config = uvicorn.Config(
        app,
        loop="asyncio",  # the same server whether or not uvloop and httptools happen to be installed
        http=LimitedConnection,
        backlog=ACCEPTED_AT_ONCE,
        log_config=None,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,  # or a client could say that it is at another's port
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return LimitedServer(config)
