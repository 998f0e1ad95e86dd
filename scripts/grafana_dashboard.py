"""Prints monitoring/grafana.json. Run `make generated` after an edit."""

from grafana_foundation_sdk.builders import bargauge, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import VizOrientation
from grafana_foundation_sdk.models.dashboard import DataSourceRef, DataTransformerConfig
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

PROMETHEUS = DataSourceRef(type_val="prometheus", uid="${datasource}")
HERE = '{job="$job"}'


def panel(kind, title, query, span, unit="short"):
    return kind.Panel().title(title).datasource(PROMETHEUS).with_target(query).unit(unit).span(span).height(8)


def over_time(title, expression, legend, unit="short"):
    return panel(timeseries, title, prometheus.Dataquery().expr(expression).legend_format(legend), 12, unit)


def once(metric):
    """Several servers may report one cluster, and each figure must count once."""
    return f"max without (instance, pod) (roomfor_{metric}{HERE})"


def queue_table(title, expression):
    query = prometheus.Dataquery().expr(expression).instant().format(PromQueryFormat.TABLE)
    without_time = DataTransformerConfig(id_val="organize", options={"excludeByName": {"Time": True}})
    return panel(table, title, query, 8).with_transformation(without_time)


def build():
    histogram = prometheus.Dataquery().expr(once("nodes_by_free_gpus")).instant()
    panels = [
        queue_table("Jobs waiting", f"sum by (queue) ({once('queue_jobs_waiting')})"),
        queue_table("Containers pending", f"sum by (queue) ({once('queue_containers_pending')})"),
        queue_table("Free resources", f"sum by (queue, resource) ({once('queue_free')})"),
        panel(bargauge, "Nodes by free GPUs", histogram.legend_format("{{free_gpus}} free"), 12)
        .orientation(VizOrientation.VERTICAL)
        .min(0),
        over_time("Free GPUs, by model", once("gpu_model_free"), "{{model}}"),
        over_time("GPUs waited for, by model", once("gpu_model_waiting"), "{{model}}"),
        over_time("Waiting, by reason", f"sum by (reason) ({once('waiting')}) > 0", "{{reason}}"),
        over_time("In use", f"{once('resource_used')} / {once('resource_capacity')}", "{{resource}}", "percentunit"),
        over_time("Nodes", f"sum by (type, state) ({once('nodes')})", "{{type}} {{state}}"),
        over_time("Fleet cost per hour", once("fleet_usd_per_hour"), "workers", "currencyUSD"),
        over_time(
            "Idle cost per hour",
            f"3600 * max by (type) (rate(roomfor_idle_cost_usd_total{HERE}[5m]))",
            "{{type}}",
            "currencyUSD",
        ),
        over_time(
            "Cost per hour, by queue",
            f"3600 * max by (queue) (rate(roomfor_queue_cost_usd_total{HERE}[5m]))",
            "{{queue}}",
            "currencyUSD",
        ),
        panel(stat, "Age of the data", prometheus.Dataquery().expr(f"roomfor_data_age_seconds{HERE}"), 12, "s"),
    ]
    board = (
        dashboard.Dashboard("roomfor")
        .uid("roomfor")
        .refresh("30s")
        .time("now-6h", "now")
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(
            dashboard.QueryVariable("job")
            .datasource(PROMETHEUS)
            .query("label_values(roomfor_data_fresh, job)")
            .refresh(1)
        )
    )
    for each in panels:
        board = board.with_panel(each)
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    print(build(), end="")
