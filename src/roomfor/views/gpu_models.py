"""GPUs by model, for `status` and `queues`."""

from collections.abc import Iterable

from roomfor.core.reporting.gpu_models import UNKNOWN_MODEL, GpuModels
from roomfor.model.nodes import Node
from roomfor.model.resources import GPU, to_number
from roomfor.model.work import Work
from roomfor.views import words
from roomfor.views.answer import Answer
from roomfor.views.page import Page


class GpuModelAnswer(Answer, frozen=True):
    """On usable nodes."""

    model: str
    total: int | float
    used: int | float
    free: int | float
    most_on_one_node: int  # whole free GPUs
    waiting: int | float  # asked for by work that will take no other model
    nodes_by_free: dict[str, int]


def gpu_model_answers(nodes: Iterable[Node], waiting: Iterable[Work]) -> list[GpuModelAnswer]:
    return [
        GpuModelAnswer(
            model,
            to_number(GPU, use.total),
            to_number(GPU, use.total - use.free),
            to_number(GPU, use.free),
            max(use.nodes_by_free, default=0),
            to_number(GPU, use.waiting),
            {str(free): count for free, count in sorted(use.nodes_by_free.items())},
        )
        for model, use in GpuModels(nodes).use(waiting).items()
    ]


def add_gpu_models(page: Page, models: list[GpuModelAnswer] | None, title: str = "GPUs by model:") -> None:
    if not models or [model.model for model in models] == [UNKNOWN_MODEL]:  # which would tell nothing new
        return
    page.heading(title)
    rows = [
        [
            model.model,
            *map(words.number, (model.total, model.used, model.free, model.most_on_one_node, model.waiting)),
            ", ".join(f"{count:,} with {free}" for free, count in model.nodes_by_free.items()),
        ]
        for model in models
    ]
    header = ["MODEL", "TOTAL", "USED", "FREE", "MOST ON ONE NODE", "WAITING FOR IT", "NODES BY FREE GPUS"]
    page.table(rows, header=header, right=range(1, 6))
