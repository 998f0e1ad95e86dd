"""roomfor serve"""

from contextlib import closing

import click

from roomfor.cli.options import cluster_options, config_option
from roomfor.cli.service import log_decisions, running_until_stopped, server_options
from roomfor.runtime.sources import SourceChoice
from roomfor.web.options import DashboardOptions


@click.command("serve")
@server_options
@click.option("--interval", type=click.FloatRange(0.1, 3600), default=3.0, show_default=True, help="Seconds a round.")
@config_option
@cluster_options
def command(choice: SourceChoice, dashboard: DashboardOptions, interval: float, config_path: str | None) -> None:
    """An always-on monitor, with a dashboard, an API and metrics. Changes nothing.

    \b
    Example:
      roomfor serve --ray 10.0.0.5:6379 --port 8266
    """
    with running_until_stopped() as stop, closing(choice.open(config_path)) as source:
        from roomfor.runtime.history_place import cluster_of
        from roomfor.runtime.monitor import Monitor
        from roomfor.web.server import serving

        if choice.files:  # a cluster may come up later, but a bad file is bad input
            source.observe()
        monitor = Monitor(source, interval=interval)
        monitor.listeners.append(log_decisions)
        with serving(monitor, dashboard, cluster_of(choice)):
            monitor.run(stop)
