"""Time and memory of each command on the saved output of a large, made-up Slurm: python -m benchmarks.slurm [FOLDER]

The records are those of examples/slurm with other values, so they are as long as real ones. A FOLDER keeps the files.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

EXAMPLE = Path(__file__).parent.parent / "examples" / "slurm"
NODES, PARTITIONS, JOBS, USERS, ACCOUNTS = 5000, 10, 100_000, 1000, 100
NOW = datetime(2026, 1, 15, 12)


def template(file, containing, fields):
    """The example's record that has this text, with these fields to fill in."""
    records = re.split(r"\n\n|\n(?=ClusterName=)", (EXAMPLE / file).read_text())
    record = next(record for record in records if containing in record)
    for field in fields.split():
        record = re.sub(rf"(?<!\S){re.escape(field)}=\S*", f"{field}={{{field.replace('/', '')}}}", record)
    return record + "\n\n"


def moment(minutes):
    return (NOW + timedelta(seconds=round(minutes * 60))).isoformat()


def job_fields(number, rng, partition, gpus, nodes=1):
    user, cpus, hours = rng.randrange(USERS), gpus * rng.choice((2, 4)), rng.choice((1, 2, 4, 8, 12, 23))
    return {
        "JobId": number,
        "JobName": f"run-{number}",
        "UserId": f"u{user}({user})",
        "Account": f"a{user % ACCOUNTS}",
        "QOS": rng.choice(("normal", "normal", "capped")),
        "Partition": f"p{partition}",
        "TimeLimit": f"{hours:02}:00:00",
        "SubmitTime": moment(-rng.uniform(1500, 5000)),
        "EligibleTime": moment(-rng.uniform(1, 1500)),
        "LastSchedEval": moment(-rng.uniform(0, 9)),
        "NumNodes": f"{nodes}-{nodes}",
        "NumTasks": nodes,
        "NumCPUs": cpus * nodes,
        "CPUsTask": cpus,
        "MinCPUsNode": cpus,
        "ReqTRES": f"cpu={cpus * nodes},mem={cpus * nodes * 4}G,node={nodes},billing={cpus},gres/gpu={gpus * nodes}",
        "TresPerNode": f"gres/gpu:{gpus}",
        "TresPerTask": f"cpu={cpus}",
    }


def write_cluster(folder, rng):
    """Returns the ids of a job near the head of the line, and of one far down it."""
    shared = "JobId JobName UserId Account QOS Partition TimeLimit SubmitTime EligibleTime LastSchedEval NumNodes "
    shared += "NumTasks NumCPUs CPUs/Task MinCPUsNode ReqTRES TresPerNode TresPerTask"
    running = template("job.txt", "JobName=pretrain", f"{shared} StartTime EndTime NodeList Nodes CPU_IDs Mem GRES")
    waiting = template(
        "job.txt", "JobName=sweep", f"{shared} Priority Reason Dependency StartTime SchedNodeList MinMemoryCPU"
    )
    node = template("node.txt", "NodeName=gpu1", "NodeName Partitions CPUAlloc AllocMem GresUsed AllocTRES")
    size, number, line = NODES // PARTITIONS, 0, []
    with (folder / "job.txt").open("w") as jobs, (folder / "node.txt").open("w") as nodes:
        for row in range(NODES):
            cpus = gpus = 0
            for held in rng.choice(((8,), (4, 4), (4, 2, 1, 1), (2, 2, 2, 1), (4, 2, 1), (1,) * 8)):
                fields = job_fields(number := number + 1, rng, row // size, held)
                own = fields["NumCPUs"]
                fields |= {"StartTime": moment(-rng.uniform(9, 60)), "EndTime": moment(rng.uniform(30, 1380))}
                fields |= {"NodeList": f"n{row}", "Nodes": f"n{row}", "CPU_IDs": f"{cpus}-{cpus + own - 1}"}
                jobs.write(running.format(Mem=own * 4096, GRES=f"gpu:a100:{held}(IDX:{gpus})", **fields))
                cpus, gpus = cpus + own, gpus + held
            used = {
                "CPUAlloc": cpus,
                "AllocMem": cpus * 4096,
                "GresUsed": f"gpu:a100:{gpus}",
                "AllocTRES": f"cpu={cpus}",
            }
            nodes.write(node.format(NodeName=f"n{row}", Partitions=f"p{row // size}", **used))
        for job in range(number + 1, JOBS + 1):
            partition, count = rng.randrange(PARTITIONS), rng.choice((1, 1, 1, 1, 2, 4, 16))
            fields = job_fields(job, rng, partition, rng.choice((2, 4, 8)) if count == 1 else 8, count)
            priority, depends = rng.randrange(1, 1_000_000), rng.random() < 0.1
            is_planned, first = priority > 995_000 and not depends, partition * size + rng.randrange(size - count)
            fields |= {
                "JobId": f"{job} ArrayJobId={job} ArrayTaskId=0-99" if rng.random() < 0.05 else job,
                "Priority": priority,
                "Reason": "Dependency" if depends else "Priority",
                "Dependency": f"afterok:{job - 1}(unfulfilled)" if depends else "(null)",
                "StartTime": moment(rng.uniform(60, 1380)) if is_planned else "Unknown",
                "SchedNodeList": f"n[{first}-{first + count - 1}]" if is_planned else "(null)",
                "MinMemoryCPU": f"{rng.randrange(4, 33) * 256}M",
            }
            jobs.write(waiting.format(**fields))
            line += [] if depends or fields["QOS"] == "capped" else [(-priority, job)]

    partition = template("partition.txt", "PartitionName=gpu", "PartitionName MaxTime Nodes")
    (folder / "partition.txt").write_text(
        "".join(
            partition.format(PartitionName=f"p{n}", MaxTime="1-00:00:00", Nodes=f"n[{n * size}-{(n + 1) * size - 1}]")
            for n in range(PARTITIONS)
        )
    )
    association = template("assoc_mgr.txt", "Account=vision UserName=ann", "Account UserName")
    records = [association.format(Account=f"a{n % ACCOUNTS}", UserName=f"u{n}({n})") for n in range(USERS)]
    records += [association.format(Account=f"a{n}", UserName="") for n in range(ACCOUNTS)]
    limits = (EXAMPLE / "assoc_mgr.txt").read_text()
    (folder / "assoc_mgr.txt").write_text(limits.replace("QOS Records", "".join(records) + "QOS Records"))
    (folder / "config.txt").write_text(re.sub(r"as of \S+", f"as of {moment(0)}", (EXAMPLE / "config.txt").read_text()))
    for name in ("reservation.txt", "qos.txt", "assoc.txt"):
        (folder / name).write_text((EXAMPLE / name).read_text())
    line.sort()
    return line[200][1], line[len(line) // 2][1]


def measure(folder):
    near, far = write_cluster(folder, random.Random(1))
    megabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    print(f"{NODES:,} nodes and {JOBS:,} jobs, in {megabytes:.0f} MB.")
    fit = "fit GPU=1 --time 1:00:00 --partition p0 --user u1 --qos normal"
    split = "import sys\nfor line in open(sys.argv[1]): dict(word.partition('=')[::2] for word in line.split())"
    run("splitting the jobs' fields, to compare", ["-c", split, folder / "job.txt"])
    for command in (f"why {near}", f"why {far}", f"{fit} --json", "queues", "status", "why"):
        run(command, ["-m", "roomfor", *command.split(), "--file", folder])


def run(label, arguments):
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{label} failed")
    print(f"{label:40.40} {usage.ru_utime + usage.ru_stime:5.1f} s CPU {usage.ru_maxrss / 1024:6.0f} MiB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
