"""roomfor serve"""

from contextlib import ExitStack, closing
from threading import Thread

import click

from roomfor.cli.options import cluster_options, config_option
from roomfor.cli.service import log_decisions, running_until_stopped, server_options
from roomfor.errors import InputError
from roomfor.runtime.sources import SourceChoice
from roomfor.web.options import DashboardOptions


@click.command("serve")
@server_options
@click.option("--interval", type=click.FloatRange(0.1, 3600), default=3.0, show_default=True, help="Seconds a round.")
@click.option(
    "--kube-tokens", is_flag=True, help="Let users in with their Kubernetes tokens, each to their namespaces."
)
@click.option("--write-events", is_flag=True, help="Write each reason as an Event, which `kubectl describe` shows.")
@config_option
@cluster_options
def command(
    choice: SourceChoice,
    dashboard: DashboardOptions,
    interval: float,
    kube_tokens: bool,
    write_events: bool,
    config_path: str | None,
) -> None:
    """An always-on monitor, with a dashboard, an API and metrics. Changes no work and no node.

    \b
    Example:
      roomfor serve --ray 10.0.0.5:6379 --port 8266
    """
    if (kube_tokens or write_events) and (choice.ray or choice.server or not choice.wants_kubernetes):
        raise InputError("--kube-tokens and --write-events go with --kube, and with no other source.")
    with running_until_stopped() as stop, ExitStack() as stack:
        source = stack.enter_context(closing(choice.open(config_path)))
        from roomfor.runtime.history_place import cluster_of
        from roomfor.runtime.monitor import Monitor
        from roomfor.web.server import serving

        if choice.files:  # a cluster may come up later, but a bad file is bad input
            source.observe()
        monitor = Monitor(source, interval=interval)
        monitor.listeners.append(log_decisions)
        client = stack.enter_context(closing(choice.kubernetes_client())) if kube_tokens or write_events else None
        with serving(monitor, dashboard, cluster_of(choice), token_checker=client if kube_tokens else None):
            if client and write_events:
                from roomfor.runtime.pod_events import PodEvents

                Thread(target=PodEvents(client).run, args=(monitor, stop), name="events", daemon=True).start()
            monitor.run(stop)
