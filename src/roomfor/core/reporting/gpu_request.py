"""A request for a model of GPU, in the terms that the cluster's scheduler understands."""

from collections.abc import Sequence

from msgspec.structs import replace

from roomfor.core.reporting.gpu_models import GpuModels, models_on
from roomfor.core.schedulers.new_work import resized
from roomfor.errors import InputError
from roomfor.model.constraints import Selector, Term, Toleration
from roomfor.model.gpu_models import GPU_MODEL, MODEL_LABELS, gigabytes_in, model_in, model_of_label, model_of_resource
from roomfor.model.nodes import Node
from roomfor.model.resources import ACCELERATOR_TYPE, GPU, Resources, from_number
from roomfor.model.work import Work

# Where only an agent knows the model, the nodes are chosen by their type, or else one by one.
_OTHER_LABELS = ("node.kubernetes.io/instance-type", "kubernetes.io/hostname", "ray.io/node-id")
_ONE_SHARE = from_number(GPU, 0.001)  # of an accelerator type, as Ray asks for it


def with_model_chosen(work: Work, nodes: Sequence[Node]) -> Work:
    """For work that asks for GPU:MODEL. `nodes` are those that exist and those that may be added."""
    asked = [name for name in work.resources if name.startswith(GPU_MODEL)]
    if not asked:
        return work
    if len(asked) > 1:
        if all(any(name in node.resources for node in nodes) for name in asked):  # Slurm can give a job several
            return work
        raise InputError("Ask for one model of GPU at a time.")
    if any(asked[0] in node.resources for node in nodes):  # Slurm's own spelling, which may be of a MIG slice
        return replace(work, gpu_model=model_of_resource(asked[0]))
    written = asked[0].removeprefix(GPU_MODEL)
    model, own = _nodes_of(written, nodes)
    work = replace(work, gpu_model=model, tolerations=(*work.tolerations, *_tolerations(own, work.tolerations)))
    typed = [name for node in own for name in node.resources if model_of_resource(name) == model]
    of_slurm = [name for name in typed if name.startswith(GPU_MODEL)]
    if of_slurm:  # a job can name only one spelling, so it is the one with the most free
        spelling = max(sorted(set(of_slurm)), key=lambda name: sum(node.available.of(name) for node in own))
        return resized(work, lambda size: _renamed(size, asked[0], spelling))
    term = _term(model, own, nodes)
    if term is None and not typed:
        raise InputError(f"No label marks the nodes that have {model}, so the scheduler cannot be asked for them.")
    marker = Resources() if term else Resources({min(typed): _ONE_SHARE})
    work = resized(work, lambda size: _renamed(size, asked[0], GPU) + marker if asked[0] in size else size)
    return replace(work, selector=work.selector & Selector([term])) if term else work


def _nodes_of(written: str, nodes: Sequence[Node]) -> tuple[str, list[Node]]:
    """a100-80gb is those A100 whose name has that size."""
    model, size = model_in(written), gigabytes_in(written)
    own = [node for node in nodes if any(name == model for name, _, _ in models_on(node))]
    if size:
        own = [
            node for node in own if size in map(gigabytes_in, (*node.labels.values(), *node.resources, *node.gpu_names))
        ]
    if model and own:
        return model, own
    known = GpuModels(nodes).known
    advice = f"The models here are {', '.join(known)}." if known else "No node shows its model of GPU."
    raise InputError(f"No node is known to have '{written}'. {advice}")


def _term(model: str, own: Sequence[Node], nodes: Sequence[Node]) -> Term | None:
    """On the first label that takes in all those nodes, and no other node that has a GPU."""
    chosen = {id(node) for node in own}
    others = [node for node in nodes if id(node) not in chosen and GPU in node.resources]
    made_up = sorted(key for key, value in own[0].labels.items() if model_of_label(key, value) == model)
    has_marker = any(name.startswith(ACCELERATOR_TYPE) for name in own[0].resources)
    for key in (*MODEL_LABELS, *made_up, *(() if has_marker else _OTHER_LABELS)):
        values = {node.labels.value(key) for node in own}
        if None not in values and not any(node.labels.value(key) in values for node in others):
            return Term(key, "in", tuple(sorted(filter(None, values))))
    return None


def _tolerations(own: Sequence[Node], given: Sequence[Toleration]) -> list[Toleration]:
    """Of taints that are about GPUs, and of those without which no such node could be used."""
    on_all = set(own[0].taints).intersection(*(node.taints for node in own))
    taints = {taint: None for node in own for taint in node.taints if taint in on_all or "gpu" in taint.key.lower()}
    lacking = (taint for taint in taints if not any(toleration.tolerates(taint) for toleration in given))
    return [Toleration(taint.key, taint.value, taint.effect) for taint in lacking]


def _renamed(size: Resources, old: str, new: str) -> Resources:
    return Resources({**size, old: 0, new: max(size.of(old), size.of(new))})
