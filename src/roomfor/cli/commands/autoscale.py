"""roomfor autoscale"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from roomfor.cli.options import ray_option
from roomfor.cli.service import log, log_decisions, running_until_stopped, server_options
from roomfor.runtime.sources import SourceChoice
from roomfor.views import words
from roomfor.web.options import DashboardOptions

if TYPE_CHECKING:
    from roomfor.runtime.monitor import Reading


@click.command("autoscale", short_help="Scale a Ray cluster in place of Ray's autoscaler.")
@click.option("--config", "path", metavar="FILE", required=True, help="Ray's cluster YAML, or a RayCluster manifest.")
@click.option("--dry-run", is_flag=True, help="Log what would be launched and removed, and change nothing.")
@ray_option
@click.option("--context", metavar="NAME", help="For KubeRay: the kubeconfig context.")
@click.option("--kubeconfig", metavar="FILE", help="For KubeRay. Default: KUBECONFIG, then ~/.kube/config.")
@click.option("--kube", is_flag=True, hidden=True, expose_value=False)  # the manifest says as much, but users type it
@click.option("--interval", type=click.FloatRange(0.1, 60), default=3.0, show_default=True, help="Seconds a round.")
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the journal, the lock and workers' logs. Default: a folder for this cluster in ~/.local/state/roomfor.",
)
@server_options
def command(
    path: str,
    dry_run: bool,
    ray: str | None,
    context: str | None,
    kubeconfig: str | None,
    interval: float,
    state_dir: Path | None,
    dashboard: DashboardOptions,
) -> None:
    """Scale a Ray cluster in place of Ray's autoscaler, and serve the dashboard.

    Start the head with --no-monitor. Workers keep running when this stops, and are adopted when it starts again.
    Edits of the config are taken up as it runs. See also pause, resume, drain and keep.

    \b
    Example:
      roomfor autoscale --config cluster.yaml --ray 127.0.0.1:6379
    """
    with running_until_stopped() as stop:
        from roomfor import config
        from roomfor.runtime.autoscaler import autoscaling
        from roomfor.runtime.history_place import cluster_of
        from roomfor.web.server import serving

        loaded, choice = config.load(path), SourceChoice(ray=ray, context=context, kubeconfig=kubeconfig)
        for warning in loaded.warnings:
            log.warning("Warning: %s", warning)
        with (
            autoscaling(loaded, choice, state_dir=state_dir, dry_run=dry_run, interval=interval) as monitor,
            serving(monitor, dashboard, cluster_of(SourceChoice(ray=ray)), scales=True),
        ):
            doing = "Dry run, which changes nothing, for" if dry_run else "Scaling"
            types = words.listed(loaded.types) or "no node types"
            log.info("%s Ray at %s with the %s provider: %s.", doing, choice.ray_address(), loaded.provider, types)
            monitor.listeners += [log_decisions, _log_if_at_rest]
            monitor.run(stop)
        ended = loaded.settings.stop_workers_on_exit and not dry_run
        log.info("Stopped, and so have the workers." if ended else "Stopped. Any workers keep running.")


def _log_if_at_rest(reading: "Reading") -> None:
    """Only decisions are logged, so a first round with none would look like no round."""
    if reading.rounds == 1 and (report := reading.report) and not (report.plan.launch or report.retention.remove):
        workers = words.counted(sum(node.count for node in report.snapshot.workers), "worker")
        log.info("The fleet has %s, and there is nothing to launch or remove now.", workers)
