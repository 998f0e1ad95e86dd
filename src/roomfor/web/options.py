"""How the server is set up. Kept apart so that the command line can name it without loading the web framework."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class DashboardOptions:
    host: str = "127.0.0.1"
    port: int | None = None
    history: str | None = None
    history_days: float | None = None  # this and the next: None is what the history has stored
    history_mib: int | None = None
    adopt_history: bool = False
    webhook: str | None = field(default=None, repr=False)
    webhook_format: str | None = None
    notify_after: float = 600
    public_url: str | None = None
    listen_fd: int | None = None
    socket_table_fd: int | None = None
