"""Ray's own planners, called as library code on a snapshot. Only those calls are timed.

    python -m benchmarks.planner.ray_planners v1|v2 CASE.json

v1 is given all the demand at once. As shipped it sees 1,000 requests a round, which is slower in sum.
"""

import json
import logging
import sys
import time
from collections import Counter
from types import SimpleNamespace

from ray.autoscaler import tags
from ray.autoscaler._private import resource_demand_scheduler as v1
from ray.autoscaler._private.node_provider_availability_tracker import NodeAvailabilitySummary
from ray.autoscaler.v2 import scheduler as v2
from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
from ray.autoscaler.v2.schema import AutoscalerInstance
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.core.generated import autoscaler_pb2, common_pb2, gcs_pb2
from ray.core.generated.instance_manager_pb2 import Instance, NodeKind

from roomfor.documents import Document
from roomfor.model.record import MAX_COUNT
from roomfor.sources import snapshot_file

_CONSTRAINTS = {
    "STRICT_PACK": ResourceRequestUtil.PlacementConstraintType.AFFINITY,
    "STRICT_SPREAD": ResourceRequestUtil.PlacementConstraintType.ANTI_AFFINITY,
}


def _cap(limit):
    return MAX_COUNT if limit is None else limit


def _singly(entries):
    return [entry for entry in entries for _ in range(entry.count)]


def _timed(call, *arguments):
    started = time.process_time()
    return call(*arguments), time.process_time() - started


def plan_v1(snapshot):
    """The launches, and the CPU seconds that they took."""
    types = {
        each.name: {"resources": each.resources.numbers(), "max_workers": _cap(each.max_workers)}
        for each in snapshot.node_types
    } | {"head": {"resources": {}, "max_workers": 0}}
    workers = _singly(snapshot.workers)
    kinds = [node.type for node in workers] + ["head"]
    provider = SimpleNamespace(
        internal_ip=lambda index: index,
        node_tags=lambda index: {
            tags.TAG_RAY_USER_NODE_TYPE: kinds[index],
            tags.TAG_RAY_NODE_KIND: "head" if kinds[index] == "head" else "worker",
        },
    )
    planner = v1.ResourceDemandScheduler(provider, types, _cap(snapshot.max_workers), "head", upscaling_speed=1e9)
    groups = [
        gcs_pb2.PlacementGroupTableData(
            strategy=gang.strategy.value,
            bundles=[common_pb2.Bundle(unit_resources=bundle.numbers()) for bundle in gang.bundles],
        )
        for gang in _singly(snapshot.gangs)
    ]
    demands = [demand.resources.numbers() for demand in _singly(snapshot.demands)]
    free = {index: node.available.numbers() for index, node in enumerate(workers)}
    totals = {index: types[kind]["resources"] for index, kind in enumerate(kinds)}
    arguments = (list(totals), {}, demands, free, groups, totals, [], NodeAvailabilitySummary({}))
    (launch, _), seconds = _timed(planner.get_nodes_to_launch, *arguments)
    return dict(launch), seconds


def plan_v2(snapshot):
    """The launches, and the CPU seconds that they took."""
    request = v2.SchedulingRequest(
        disable_launch_config_check=True,
        max_num_nodes=_cap(snapshot.max_workers),
        node_type_configs={
            each.name: NodeTypeConfig(each.name, 0, _cap(each.max_workers), resources=each.resources.numbers())
            for each in snapshot.node_types
        },
        resource_requests=[
            autoscaler_pb2.ResourceRequestByCount(
                request=ResourceRequestUtil.make(demand.resources.numbers()), count=demand.count
            )
            for demand in snapshot.demands
        ],
        gang_resource_requests=[_v2_gang(str(n), gang) for n, gang in enumerate(_singly(snapshot.gangs))],
        current_instances=[_v2_instance(str(n), node) for n, node in enumerate(_singly(snapshot.workers))],
    )
    reply, seconds = _timed(v2.ResourceDemandScheduler().schedule, request)
    launch = Counter()
    for each in reply.to_launch:
        launch[each.instance_type] += each.count
    return dict(launch), seconds


def _v2_gang(name, gang):
    constraints = [(_CONSTRAINTS[gang.strategy], f"_PG_{name}", "")] if gang.strategy in _CONSTRAINTS else None
    requests = [ResourceRequestUtil.make(bundle.numbers(), constraints) for bundle in gang.bundles]
    return autoscaler_pb2.GangResourceRequest(requests=requests)


def _v2_instance(name, node):
    free = dict.fromkeys(node.resources, 0) | node.available.numbers()
    return AutoscalerInstance(
        ray_node=autoscaler_pb2.NodeState(total_resources=node.resources.numbers(), available_resources=free),
        im_instance=Instance(
            instance_id=name,
            node_id=name,
            instance_type=node.type,
            status=Instance.RAY_RUNNING,
            node_kind=NodeKind.WORKER,
        ),
        cloud_instance_id=name,
    )


PLANNERS = {"v1": plan_v1, "v2": plan_v2}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    launch, cpu_seconds = PLANNERS[sys.argv[1]](snapshot_file.read(Document.read(sys.argv[2])))
    print(json.dumps({"launch": launch, "cpu_seconds": cpu_seconds}))
