"""How the server is set up. Kept apart so that the command line can name it without loading the web framework."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DashboardOptions:
    host: str = "127.0.0.1"
    port: int | None = None
    history: str | None = None
    history_days: float = 7.0
    history_mib: int = 256
    listen_fd: int | None = None
