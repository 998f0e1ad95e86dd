"""roomfor agent"""

from pathlib import Path

import click

from roomfor.cli.options import root_option
from roomfor.errors import RoomforError


@click.command("agent")
@click.option("--server", metavar="URL", envvar="ROOMFOR_SERVER", help="Where to report. Needs ROOMFOR_AGENT_TOKEN.")
@click.option("--node", metavar="NAME", help="This node's name or id. Default: its instance id, host name or address.")
@click.option("--interval", type=click.FloatRange(0.1, 3600), default=10.0, show_default=True, help="In seconds.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address on which to offer /metrics.")
@click.option("--port", type=click.IntRange(0, 65535), default=8267, show_default=True, help="0 picks a free one.")
@click.option(
    "--node-cgroups",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Measure the whole node, whose /sys/fs/cgroup is mounted here, in place of this container.",
)
@root_option
def command(
    server: str | None, node: str | None, interval: float, host: str, port: int, node_cgroups: Path | None, root: Path
) -> None:
    """Keep reporting `node` to a server, and offer it on /metrics.

    \b
    Example:
      ROOMFOR_AGENT_TOKEN=... roomfor agent --server http://head:8266
    """
    from prometheus_client import CollectorRegistry, start_http_server

    from roomfor.cli.service import log, running_until_stopped
    from roomfor.clients.server_address import AGENT_TOKEN, ServerAddress, token_from
    from roomfor.probe.machine import Probe
    from roomfor.runtime.agent import Agent

    agent = Agent(
        Probe(root, node_cgroups=node_cgroups),
        node,
        ServerAddress.parse(server) if server else None,
        token_from(AGENT_TOKEN),
    )
    registry = CollectorRegistry()
    registry.register(agent)
    with running_until_stopped() as stop:
        try:
            metrics, _ = start_http_server(port, host, registry)
        except OSError as error:
            raise RoomforError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from error
        log.info("Metrics are at http://%s:%d/metrics", host, metrics.server_port)
        agent.run(interval, stop)
