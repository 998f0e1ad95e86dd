"""Short ways to write Kubernetes objects, and to ask roomfor about them."""

import json

from roomfor.core.decide import decide
from roomfor.core.reporting.room_for import in_queue, room_for
from roomfor.documents import Document
from roomfor.parsing.requests import parse_request
from roomfor.sources.files import read_documents
from roomfor.views.fit import fit_answer
from roomfor.views.why.answer import why_answer

HOST, ZONE, NVIDIA = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "nvidia.com/gpu"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
DISKS, DRA = "disks.example.com", "resource.k8s.io/v1"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def amounts(gpu=None, **others):
    return {name: str(value) for name, value in (others | ({NVIDIA: gpu} if gpu is not None else {})).items()}


def node(name, labels=None, spec=None, status=None, **size):
    allocatable = amounts(**{"cpu": 4, "memory": "16Gi", "pods": 110} | size)
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name} | (labels or {})},
        "spec": spec or {},
        "status": {"allocatable": allocatable, "capacity": allocatable} | (status or {}),
    }


def container(name="main", sidecar=False, ports=(), **requests):
    asked = amounts(**requests)
    resources = {"requests": asked, "limits": {key: value for key, value in asked.items() if "/" in key}}
    policy = {"restartPolicy": "Always"} if sidecar else {}
    return {"name": name, "image": "app", "resources": resources, "ports": list(ports)} | policy


def pod(name, on=None, labels=None, owner=None, spec=None, status=None, **requests):
    """`name` may be namespace/name, and `owner` is Kind/name. A pod `on` a node is running."""
    metadata = named(name) | {"labels": labels or {}}
    if owner:
        kind, owner_name = owner.split("/")
        metadata["ownerReferences"] = [{"kind": kind, "name": owner_name, "controller": True}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [container(**requests)]} | ({"nodeName": on} if on else {}) | (spec or {}),
        "status": {"phase": "Running" if on else "Pending"} | (status or {}),
    }


def workload(kind, name, count, spec=None, pod_spec=None, **requests):
    labels = {"app": named(name)["name"]}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container(**requests)]} | (pod_spec or {})}
    own = {"replicas": count, "selector": {"matchLabels": labels}}
    if kind == "Job":
        own, template["spec"]["restartPolicy"] = {"parallelism": count, "completions": count}, "Never"
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": named(name),
        "spec": own | {"template": template} | (spec or {}),
    }


def quota(name, hard, used=None, **spec):
    status = {"status": {"hard": hard, "used": used}} if used is not None else {}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": named(name),
        "spec": {"hard": hard} | spec,
    } | status


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def resource(version, kind, name, namespaced=True, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": named(name) if namespaced else {"name": name}} | fields


def budget(name, labels, **spec):
    return resource("policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": labels}} | spec)


def claim(name, phase=None, **spec):
    asked = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": ""}
    return resource("v1", "PersistentVolumeClaim", name, spec=asked | spec, status={"phase": phase} if phase else {})


def volume(name, key=None, value=None, **spec):
    """On the nodes whose label `key` has `value`."""
    offered = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": DISKS, "volumeHandle": name},
    }
    if key:
        terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
        offered["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return resource("v1", "PersistentVolume", name, False, spec=offered | spec)


def mounting(*claims):
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def storage_class(name, provisioner=DISKS, **fields):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"} | fields
    return resource("storage.k8s.io/v1", "StorageClass", name, False, **fields)


def attach_limit(node_name, count):
    drivers = [{"name": DISKS, "nodeID": node_name, "allocatable": {"count": count}}]
    return resource("storage.k8s.io/v1", "CSINode", node_name, False, spec={"drivers": drivers})


def device_class(name, expression=None):
    selectors = [{"cel": {"expression": expression or f"device.driver == '{name}'"}}]
    return resource(DRA, "DeviceClass", name, False, spec={"selectors": selectors})


def device_slice(node_name, driver, count):
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node_name, "pool": pool, "devices": [{"name": f"d{n}"} for n in range(count)]}
    return resource(DRA, "ResourceSlice", node_name, False, spec=spec)


def claim_template(name, class_name, count):
    request = {"name": "devices", "exactly": {"deviceClassName": class_name, "count": count}}
    return resource(DRA, "ResourceClaimTemplate", name, spec={"spec": {"devices": {"requests": [request]}}})


def claiming(template):
    return {"resourceClaims": [{"name": "devices", "resourceClaimTemplateName": template}]}


def one_of(key, *values, operator="In"):
    return {"key": key, "operator": operator, "values": list(values)}


def node_pool(name, requirements=(), labels=None, taints=(), used=None, **spec):
    node_class = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
    node = {"nodeClassRef": node_class, "requirements": list(requirements), "taints": list(taints)}
    template = {"metadata": {"labels": labels or {}}, "spec": node}
    spec = {"template": template, "disruption": {"consolidateAfter": "Never"}} | spec
    return resource("karpenter.sh/v1", "NodePool", name, False, spec=spec, status={"resources": used or {}})


def named(name):
    space, _, short = name.rpartition("/")
    return {"name": short, "namespace": space or "default"}


def near(key, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def affinity(kind, *terms):
    return {
        "affinity": {kind: {REQUIRED: {"nodeSelectorTerms": list(terms)} if kind == "nodeAffinity" else list(terms)}}
    }


def spread(key, skew=1, **labels):
    return near(key, **labels) | {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}


def dump(*items):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def read(*items):
    return read_documents([Document("dump.json", dump(*items).encode())])


def read_file(path):
    return read_documents([Document(path.name, path.read_bytes())])


def waiting(snapshot, who=None):
    return why_answer(decide(snapshot, "fast"), who).waiting


def fit(snapshot, asked, count=1, queue=None, priority=None, **options):
    work = parse_request(asked.split(), count, **options)
    return fit_answer(room_for(snapshot, in_queue(work, queue, snapshot, priority)))


def verdict(*items):
    """Of the one waiting entry."""
    (entry,) = waiting(read(*items))
    return entry


def reasons(snapshot, who=None):
    return [(entry.reason, entry.count) for entry in waiting(snapshot, who)]
