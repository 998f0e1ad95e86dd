"""Short ways to write Kueue's objects."""

from tests.sources.kubernetes.manifests import NVIDIA, container, named, resource

KUEUE = "kueue.x-k8s.io/v1beta2"


def flavor(name, **spec):
    return resource(KUEUE, "ResourceFlavor", name, False, spec=spec)


def topology(name, *levels):
    return resource(KUEUE, "Topology", name, False, spec={"levels": [{"nodeLabel": level} for level in levels]})


def quotas(name, **amounts):
    """Each amount is a nominal quota, or that with a borrowing limit and a lending limit, either of which may be None."""
    listed = []
    for key, amount in amounts.items():
        figures = zip(
            ("nominalQuota", "borrowingLimit", "lendingLimit"),
            amount if isinstance(amount, tuple) else (amount,),
            strict=False,
        )
        listed.append(
            {"name": NVIDIA if key == "gpu" else key} | {field: str(n) for field, n in figures if n is not None}
        )
    return {"name": name, "resources": listed}


def group(*flavors):
    return {"coveredResources": [each["name"] for each in flavors[0]["resources"]], "flavors": list(flavors)}


def cluster_queue(name, *groups, **spec):
    return resource(
        KUEUE, "ClusterQueue", name, False, spec={"namespaceSelector": {}, "resourceGroups": list(groups)} | spec
    )


def cohort(name, *groups, **spec):
    return resource(KUEUE, "Cohort", name, False, spec={"resourceGroups": list(groups)} | spec)


def local_queue(name, target, **spec):
    return resource(KUEUE, "LocalQueue", name, spec={"clusterQueue": target} | spec)


def pod_set(count=1, name="main", spec=None, **requests):
    return {"name": name, "count": count, "template": {"spec": {"containers": [container(**requests)]} | (spec or {})}}


def waiting_workload(name, queue, *pod_sets, **spec):
    return resource(KUEUE, "Workload", name, spec={"queueName": queue, "podSets": list(pod_sets)} | spec)


def owned(workload, owner, age=0):
    """By Kind/name, and made so many minutes before noon."""
    kind, name = owner.split("/")
    made = f"2026-01-10T{11 if age else 12}:{(60 - age) % 60:02}:00Z"
    references = [{"kind": kind, "name": name, "controller": True}]
    return workload | {"metadata": workload["metadata"] | {"ownerReferences": references, "creationTimestamp": made}}


def admitted(workload, queue, flavor_name, *conditions):
    assignments = []
    for each in workload["spec"]["podSets"]:
        asked = each["template"]["spec"]["containers"][0]["resources"]["requests"]
        used = {key: int(amount) * each["count"] for key, amount in asked.items()}
        assignments.append(
            {
                "name": each["name"],
                "count": each["count"],
                "flavors": dict.fromkeys(asked, flavor_name),
                "resourceUsage": used,
            }
        )
    states = [{"type": each, "status": "True"} for each in conditions or ("QuotaReserved", "Admitted")]
    return workload | {
        "status": {"conditions": states, "admission": {"clusterQueue": queue, "podSetAssignments": assignments}}
    }


def job_workload(name, queue="main", pods=1, age=0, priority=0, spec=None, **requests):
    """That of the Job namespace/name."""
    job = named(name)
    made = waiting_workload(
        f"{job['namespace']}/job-{job['name']}", queue, pod_set(pods, spec=spec, **requests), priority=priority
    )
    return owned(made, f"Job/{job['name']}", age)
