"""How the server is set up. Kept apart so that the command line can name it without loading the web framework."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DashboardOptions:
    host: str = "127.0.0.1"
    port: int | None = None
    history: str | None = None
    history_days: float | None = None  # this and the next: None is what the history has stored
    history_mib: int | None = None
    adopt_history: bool = False
    listen_fd: int | None = None
    socket_table_fd: int | None = None
