"""Time and memory of each command on the replies of a large, made-up cluster: python -m benchmarks.yarn"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

NODES, PARENTS, LEAVES_EACH, APPLICATIONS = 5000, 40, 24, 20_000
NODE = (262144, 64, 8)


def size(memory, cores, gpus):
    """As Hadoop 3 writes it."""
    fixed = {"attributes": {}, "maximumAllocation": 2**63 - 1, "minimumAllocation": 0, "resourceType": "COUNTABLE"}
    named = (("memory-mb", "Mi", memory), ("vcores", "", cores), ("yarn.io/gpu", "", gpus))
    typed = [fixed | {"name": name, "units": units, "value": int(value)} for name, units, value in named]
    return {"memory": int(memory), "vCores": int(cores), "resourceInformations": {"resourceInformation": typed}}


def part(share):
    return size(*(amount * NODES * share for amount in NODE))


def node(number, rng):
    free = (rng.randrange(32) * 1024, rng.randrange(16), rng.randrange(4))
    used = [total - left for total, left in zip(NODE, free, strict=True)]
    sizes = {"usedResource": size(*used), "availableResource": size(*free), "totalResource": size(*NODE)}
    return {"id": f"n{number}:8041", "state": "RUNNING", "rack": f"/r{number // 40}", "numContainers": 9} | sizes


def queue(name, share, children, rng):
    used = part(share * rng.uniform(0.5, 1.3))
    common = {"queueName": name, "state": "RUNNING", "resourcesUsed": used, "maximumAllocation": size(*NODE)}
    common |= {"minEffectiveCapacity": part(share), "maxEffectiveCapacity": part(share * 1.25)}
    if children:
        return common | {"queues": {"queue": children}}
    users = [
        {"username": f"u{n}", "resourcesUsed": part(share / 4), "userResourceLimit": part(share)} for n in range(4)
    ]
    masters = {"AMResourceLimit": part(share / 10), "usedAMResource": part(share * rng.uniform(0.05, 0.1))}
    return common | masters | {"userLimitFactor": 1, "users": {"user": users}}


def application(number, rng):
    """Two in five wait: half of them for a master, and half for containers."""
    kind = number % 5
    wanted = size(rng.choice((2, 8, 16, 32, 64)) * 1024, rng.choice((1, 4, 8)), rng.choice((0, 1, 2, 4, 8)))
    request = {"resourceName": "*", "capability": size(2048, 1, 0) if kind == 0 else wanted}
    use = {"partitionName": ""} | dict.fromkeys(("used", "reserved", "pending", "amUsed", "amLimit"), size(0, 0, 0))
    return {
        "id": f"application_1_{number:05}",
        "name": f"job-{number}",
        "user": f"u{rng.randrange(4)}",
        "queue": f"root.p{rng.randrange(PARENTS)}.q{rng.randrange(LEAVES_EACH)}",
        "state": "ACCEPTED" if kind == 0 else "RUNNING",
        "elapsedTime": number * 1000,
        "runningContainers": kind,
        "allocatedMB": kind * 8192,
        "resourceRequests": [request | {"numContainers": rng.randint(1, 20) if kind else 1}] if kind < 2 else [],
        "resourceInfo": {"resourceUsagesByPartition": [use]},
    }


def replies():
    rng = random.Random(0)
    leaf_share = 1 / PARENTS / LEAVES_EACH
    parents = [
        queue(f"p{n}", 1 / PARENTS, [queue(f"q{m}", leaf_share, [], rng) for m in range(LEAVES_EACH)], rng)
        for n in range(PARENTS)
    ]
    return {
        "nodes": {"node": [node(number, rng) for number in range(NODES)]},
        "scheduler": {"schedulerInfo": {"type": "capacityScheduler", "queues": {"queue": parents}}},
        "apps": {"app": [application(number, rng) for number in range(APPLICATIONS)]},
    }


def measure(label, command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    print(f"{label:<32} {usage.ru_utime + usage.ru_stime:6.1f} s CPU {usage.ru_maxrss / 1024:6.0f} MiB", flush=True)


def write(directory):
    for name, reply in replies().items():
        Path(directory, f"{name}.json").write_text(json.dumps({name: reply}, separators=(",", ":")))


def main():
    with tempfile.TemporaryDirectory() as directory:
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-c", f"import benchmarks.yarn as b; b.write({directory!r})"], check=True)
        paths = sorted(Path(directory).iterdir())
        print(f"{sum(path.stat().st_size for path in paths) / 2**20:.0f} MiB of JSON")
        load = "import json, sys; [json.load(open(path)) for path in sys.argv[1:]]"
        measure("json.load alone, to compare", [sys.executable, "-c", load, *paths])
        roomfor, files = Path(sys.executable).with_name("roomfor"), [f"--file={path}" for path in paths]
        for words in ("queues", "queues p3.q3", "status", "why application_1_00006", "why", "fit GPU=2 --queue p3.q3"):
            measure(words, [roomfor, *words.split(), *files])


if __name__ == "__main__":
    main()
