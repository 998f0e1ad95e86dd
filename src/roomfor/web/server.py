"""Runs the HTTP server and the history recorder beside the control loop."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from roomfor.clients.server_address import ServerAddress
from roomfor.runtime.monitor import Monitor
from roomfor.runtime.recorder import Recorder
from roomfor.storage.history import History, default_path
from roomfor.web.access import Tokens
from roomfor.web.app import create_app
from roomfor.web.connections import ACCEPTED_AT_ONCE, LimitedConnection, LimitedServer
from roomfor.web.listener import listen
from roomfor.web.options import DashboardOptions
from roomfor.web.readings import Readings

_SHUTDOWN_SECONDS = 2


@contextmanager
def serving(monitor: Monitor, options: DashboardOptions, cluster_key: str) -> Iterator[ServerAddress]:
    tokens = Tokens.for_host(options.host)
    path = Path(options.history) if options.history else default_path(cluster_key)
    history = History(path, options.history_days, options.history_mib) if options.history_days else None
    recorder = Recorder(monitor, history)
    config = uvicorn.Config(
        create_app(Readings(monitor, recorder), tokens),
        loop="asyncio",  # the same server whether or not uvloop and httptools happen to be installed
        http=LimitedConnection,
        backlog=ACCEPTED_AT_ONCE,
        log_config=None,
        log_level="error",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server, stop = LimitedServer(config), threading.Event()
    listener = socket.socket(fileno=options.listen_fd) if options.listen_fd else listen(options.host, options.port)
    with listener:
        threads = [
            threading.Thread(target=server.run, args=([listener],), name="server", daemon=True),
            threading.Thread(target=recorder.run, args=(stop,), name="recorder", daemon=True),
        ]
        address = ServerAddress(False, options.host, listener.getsockname()[1], "")
        for thread in threads:
            thread.start()
        logging.getLogger("roomfor").info("The dashboard is at %s", address)
        try:
            yield address
        finally:
            server.should_exit = True
            stop.set()
            for thread in threads:
                thread.join(2 * _SHUTDOWN_SECONDS)
