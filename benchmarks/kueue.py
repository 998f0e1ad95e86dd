"""The CPU time to explain 10,000 Kueue Workloads in 500 queues, beside that of only parsing their dump.

python benchmarks/kueue.py [WORKLOADS] [QUEUES]
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

KUEUE, GPU = "kueue.x-k8s.io/v1beta2", "nvidia.com/gpu"
FLAVORS = ("a100", "h100")
NOMINAL_GPUS, QUEUES_IN_A_COHORT = 16, 10


def item(kind, name, namespace=None, version=KUEUE, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata} | fields


def cluster_queue(rng, number):
    quota = [{"name": "cpu", "nominalQuota": "1000"}, {"name": GPU, "nominalQuota": str(NOMINAL_GPUS)}]
    spec = {
        "cohortName": f"cohort-{number // QUEUES_IN_A_COHORT}",
        "namespaceSelector": {},
        "queueingStrategy": rng.choices(["BestEffortFIFO", "StrictFIFO"], [4, 1])[0],
        "preemption": {"withinClusterQueue": rng.choice(["Never", "LowerPriority"])},
        "resourceGroups": [
            {"coveredResources": ["cpu", GPU], "flavors": [{"name": each, "resources": quota} for each in FLAVORS]}
        ],
    }
    return item("ClusterQueue", f"team-{number}", spec=spec)


def workload(rng, number, queue, pods, gpus, flavor=None):
    """Admitted if it has a flavor. Those have the higher priorities, as in a cluster that has settled."""
    container = {"name": "main", "image": "train", "resources": {"requests": {"cpu": "4"}, "limits": {GPU: str(gpus)}}}
    pod_set = {
        "name": "main",
        "count": pods,
        "template": {"spec": {"containers": [container], "restartPolicy": "Never"}},
    }
    spec = {"queueName": "main", "priority": rng.choice([100, 200] if flavor else [0, 50, 100]), "podSets": [pod_set]}
    made = item("Workload", f"job-{number}-1a2b3", f"team-{queue}", spec=spec)
    made["metadata"]["creationTimestamp"] = (
        f"2026-01-10T{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}Z"
    )
    made["metadata"]["ownerReferences"] = [{"kind": "Job", "name": f"job-{number}", "controller": True}]
    total = {"cpu": str(4 * pods), GPU: str(gpus * pods)}
    if not flavor:
        pending = {
            "type": "QuotaReserved",
            "status": "False",
            "reason": "Pending",
            "message": "insufficient unused quota",
        }
        return made | {"status": {"conditions": [pending], "resourceRequests": [{"name": "main", "resources": total}]}}
    given = {"name": "main", "count": pods, "flavors": dict.fromkeys(total, flavor), "resourceUsage": total}
    conditions = [{"type": each, "status": "True"} for each in ("QuotaReserved", "Admitted")]
    return made | {
        "status": {
            "conditions": conditions,
            "admission": {"clusterQueue": f"team-{queue}", "podSetAssignments": [given]},
        }
    }


def cluster(workloads, queues):
    """Every cohort's GPUs are taken, unevenly, and the other Workloads wait."""
    rng = random.Random(0)
    items = [item("ResourceFlavor", each, spec={"nodeLabels": {"card": each}}) for each in FLAVORS]
    jobs = []
    for number in range(queues):
        items += [
            cluster_queue(rng, number),
            item("LocalQueue", "main", f"team-{number}", spec={"clusterQueue": f"team-{number}"}),
        ]
        first = number - number % QUEUES_IN_A_COHORT
        for flavor in FLAVORS * (NOMINAL_GPUS // 8):
            node = item(
                "Node",
                f"node-{len(jobs)}",
                version="v1",
                status={"allocatable": {"cpu": "96", GPU: "8", "pods": "110"}},
            )
            node["metadata"]["labels"] = {"card": flavor}
            items.append(node)
            jobs.append(
                workload(rng, len(jobs), min(first + rng.randrange(QUEUES_IN_A_COHORT), queues - 1), 1, 8, flavor)
            )
    while len(jobs) < workloads:
        jobs.append(
            workload(rng, len(jobs), rng.randrange(queues), rng.choice([1, 1, 2, 4, 8]), rng.choice([1, 2, 4, 8]))
        )
    return {"apiVersion": "v1", "kind": "List", "items": items + jobs}


def timed(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, capture_output=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def main(workloads=10_000, queues=500):
    roomfor = sys.executable, "-m", "roomfor"
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder) / "cluster.json"
        dump.write_text(json.dumps(cluster(workloads, queues), indent=4))
        print(f"{workloads:,} Workloads in {queues:,} queues: {dump.stat().st_size / 2**20:.0f} MiB")
        seconds, output = timed(*roomfor, "why", "--json", "--file", dump)
        waiting = json.loads(output)["waiting"]
        reasons, with_remedies = (
            Counter(each["reason"] for each in waiting),
            sum(bool(each["remedies"]) for each in waiting),
        )
        print(f"{seconds:5.1f} s  why --json: {dict(reasons)}, {with_remedies} with remedies")
        print(f"{timed(*roomfor, 'why', waiting[-1]['name'], '--file', dump)[0]:5.1f} s  why NAME")
        print(f"{timed(*roomfor, 'queues', '--file', dump)[0]:5.1f} s  queues")
        parse = f"import json; json.load(open({str(dump)!r}))"
        print(f"{timed(sys.executable, '-c', parse)[0]:5.1f} s  json.load, and nothing more")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
