"""Whatever stands in the place of any one value, the result is a config or a message, and never a traceback."""

import contextlib

import pytest
import yaml

from roomfor.errors import RoomforError
from roomfor.views import config as view

ODD_VALUES = (None, -1, 0.5, 10**30, float("nan"), True, "", "${x}", [], [[1]], {7: None})
PROCESS = """
cluster_name: c
max_workers: 3
head_node_type: head
provider: {type: process, prices: {a: 1}, boot_seconds: {a: 2}, worker_flags: [-v]}
available_node_types: {head: {max_workers: 0}, a: {resources: {CPU: 1}, labels: {k: v}, min_workers: 1, node_config: {}}}
"""
LEGACY_AWS = """
min_workers: 1
provider: {type: aws, region: us-west-2, availability_zone: us-west-2a, prices: {m5.large: 1}, aws_credentials: {}}
head_node: {InstanceType: m5.large}
worker_nodes: {InstanceType: m5.large, SubnetIds: [s], Placement: {}, resources: {GPU: 1}}
"""
LOCAL = """
min_workers: 1
provider: {type: local, head_ip: a, worker_ips: [b]}
available_node_types: {local.cluster.node: {resources: {CPU: 1}}}
"""
GCP = """
provider: {type: gcp, project_id: p}
worker_nodes: {machineType: n1-standard-2, guestAccelerators: [{acceleratorCount: 1}]}
"""
KUBERAY = """
kind: RayCluster
items: null
metadata: {name: c, ownerReferences: [{kind: RayJob}], annotations: {roomfor/settings: "prices: {g: 1}"}}
spec:
  autoscalerOptions: {idleTimeoutSeconds: 5}
  workerGroupSpecs:
    - {groupName: g, minReplicas: 1, maxReplicas: 2, numOfHosts: 2, labels: {a: b}, resources: {TPU: "4"},
       rayStartParams: {num-cpus: "1", resources: "{}", labels: a=b},
       template: {spec: {nodeSelector: {nvidia.com/gpu.product: T4}, containers: [{resources: {limits: {memory: 1Gi, a/gpu: 1}}}]}}}
"""


def damaged(value):
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (value | {key: each} for each in damaged(inner))
    elif isinstance(value, list) and value:
        yield from ([each] for each in damaged(value[0]))


@pytest.mark.parametrize(
    "text", [PROCESS, LEGACY_AWS, LOCAL, GCP, KUBERAY], ids=["process", "aws", "local", "gcp", "kuberay"]
)
def test_a_damaged_config_is_read_or_refused(aws, load, text):
    aws.prices = {"m5.large": 0.096}
    assert load(text).types
    crashes = []
    for each in damaged(yaml.safe_load(text)):
        try:
            with contextlib.suppress(RoomforError):
                view.text(view.answer(load(yaml.dump(each, sort_keys=False))))
        except Exception as error:
            crashes.append(f"{error!r}: {each}")
    assert not crashes, "\n".join(crashes)
