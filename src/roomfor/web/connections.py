"""Limits on readers' connections, which share the process's file descriptors with the control loop."""

import asyncio
import resource
import socket

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS = 1000
PATIENCE_SECONDS = 10  # for a client to finish its request, or to read more of the reply
ACCEPTED_AT_ONCE = 16  # asyncio opens this many sockets before any of them can be counted


def connection_limit() -> int:
    """Three quarters of the descriptors are left to the loop, its clients and the history."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MOST_CONNECTIONS if descriptors == resource.RLIM_INFINITY else min(descriptors // 4, MOST_CONNECTIONS)


class LimitedConnection(H11Protocol):
    """uvicorn times a connection out only after its first reply, and keeps those over its limit open."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_waiting()
        if len(self.connections) > connection_limit():
            # Closing the quietest, and not the newest, lets Prometheus in while idle clients hold every place.
            idle = (each for each in self.connections if isinstance(each, LimitedConnection) and each.waits_on_client)
            min(idle, key=lambda each: each._waiting_since, default=self)._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._start_waiting()
        super().on_response_complete()

    @property
    def waits_on_client(self) -> bool:
        """False only while the server works on a request that has arrived whole."""
        if self.cycle is None or self.cycle.response_complete:
            return True
        return self.cycle.more_body or self.flow.write_paused

    def _start_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._waiting_since = self.loop.time()
        self._timer = self.loop.call_later(PATIENCE_SECONDS, self._time_out, self.transport.get_write_buffer_size())

    def _time_out(self, unsent_before: int) -> None:
        is_reading_the_reply = 0 < self.transport.get_write_buffer_size() < unsent_before
        if self.waits_on_client and not is_reading_the_reply:
            self._drop()
        else:
            self._start_waiting()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()


class LimitedServer(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio has one setting for the kernel's queue and the batch that it accepts. Only the batch must be small.
        for listener in sockets or ():
            listener.listen(socket.SOMAXCONN)
