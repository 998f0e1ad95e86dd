"""A busy cluster: 2,000 nodes, and 300 jobs of 20 users in four queues."""

import json
import random

USERS = ["ann", "bob", "chen", "dara", "eli", "fay", "gus", "hana", "ivan", "jo"]
USERS += ["kai", "lena", "mo", "nia", "omar", "pia", "quinn", "ravi", "sol", "tess"]
QUEUES = ["research", "search", "speech", "vision"]
TYPES = {
    "gpu8": {"resources": {"CPU": 96, "GPU": 8, "memory": "768Gi"}, "price": 32.77, "max_workers": 400},
    "cpu32": {"resources": {"CPU": 32, "memory": "128Gi"}, "price": 1.54, "max_workers": 1600},
}


def busy_cluster(path):
    """Half of the jobs wait, all in `research`. Every user has a job called train."""
    chance = random.Random(1)
    jobs = [
        {
            "id": f"{number:08x}",
            "name": "train" if number < 20 else f"{chance.choice(['eval', 'embed', 'tune', 'etl'])}-{number}",
            "user": USERS[number % 20],
            "queue": "research" if number < 150 else chance.choice(QUEUES),
            "running": int(number >= 150),
            "age_seconds": chance.randint(60, 9000),
        }
        for number in range(300)
    ]
    nodes, holders = [], []
    for number in range(2000):
        job, name = chance.choice(jobs[150:]), f"node-{number:04}"
        if number < 400:
            gpus = chance.randint(2, 8)
            held, free = {"CPU": 8 * gpus, "GPU": gpus}, {"CPU": 96 - 8 * gpus, "GPU": 8 - gpus, "memory": "768Gi"}
        else:
            cpus = chance.choice([16, 24, 28, 32])
            held, free = {"CPU": cpus}, {"CPU": 32 - cpus, "memory": "128Gi"}
        nodes.append({"name": name, "type": "gpu8" if number < 400 else "cpu32", "available": free})
        holders.append({"name": "worker", "node": name, "resources": held, "job": job["id"], "queue": job["queue"]})
    demands = [
        {
            "name": job["name"],
            "kind": "task",
            "job": job["id"],
            "queue": job["queue"],
            "resources": {"GPU": 8},
            "waiting_seconds": job["age_seconds"],
        }
        for job in jobs[:150]
    ]
    types = [{"name": name} | rest for name, rest in TYPES.items()]
    cluster = {"source": "A busy cluster", "node_types": types, "nodes": nodes, "jobs": jobs, "holders": holders}
    path.write_text(json.dumps(cluster | {"demands": demands}))
    return path
