"""The server with 5,000 nodes and 50 clients, its memory over 10,000 rounds, an agent's use, and a month's bill.

python -m benchmarks.server [latency] [memory] [agent] [cost]
"""

import asyncio
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx
import psutil
from msgspec.structs import replace

from roomfor.core.reporting.metering import Meter
from roomfor.model.snapshot import Snapshot
from roomfor.runtime.monitor import Monitor
from roomfor.sources.files import FileSource
from roomfor.storage.history import History
from roomfor.storage.history_writer import HistoryWriter
from roomfor.views.cost import cost_answer
from roomfor.web.options import DashboardOptions
from roomfor.web.server import serving
from tests.rigs.server import Server
from tests.support import ROOMFOR
from tests.web.busy import busy_cluster

CLIENTS, SECONDS, THINK_SECONDS, ROUNDS = 50, 40, 1.0, 10_000
ROUTES = ["/", "/waiting", "/waiting?who=job-7", "/queues", "/nodes", "/scaling", "/fit?resources=GPU%3D4", "/metrics"]
ROUTES += [f"/api/v1/{name}" for name in ("status", "why", "queues", "fit?GPU=2", "plan?effort=fast")]


def cluster(folder, nodes):
    chance = random.Random(1)

    def shape(cpus, gpus, gibibytes):
        return {"CPU": chance.randint(*cpus), "GPU": chance.randint(*gpus), "memory": chance.randint(*gibibytes) << 30}

    written = {
        "node_types": [{"name": "gpu8", "resources": {"CPU": 96, "GPU": 8, "memory": "768Gi"}, "price": 30}],
        "nodes": [{"type": "gpu8", "available": shape((0, 48), (0, 3), (0, 300))} for _ in range(nodes)],
        "queues": [{"name": f"team-{n}"} for n in range(10)],
        "demands": [
            {"name": f"job-{n}", "queue": f"team-{n % 10}", "count": 20, "resources": shape((1, 64), (1, 8), (1, 400))}
            for n in range(max(nodes // 50, 8))
        ],
    }
    (folder / "cluster.json").write_text(json.dumps(written))
    return folder / "cluster.json"


def metric(server, name):
    return float(re.search(rf"^roomfor_{name} (\S+)", server.client.get("/metrics").text, re.MULTILINE)[1])


async def client(port, seed, seconds):
    """On a bare socket, so that the time is the server's and not an HTTP library's."""
    chance, until, timings = random.Random(seed), time.monotonic() + SECONDS, []
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while time.monotonic() < until:
        await asyncio.sleep(chance.uniform(0, 2 * seconds))
        route, began = chance.choice(ROUTES), time.perf_counter()
        writer.write(f"GET {route} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        if b" 200 " not in head:
            raise SystemExit(f"{route}: {head!r}")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        timings.append((route, time.perf_counter() - began))
    return timings


async def loop_times(server):
    seen = set()
    for _ in range(SECONDS // 2):
        seen.add(await asyncio.to_thread(metric, server, "loop_duration_seconds"))
        await asyncio.sleep(2)
    return statistics.median(seen)


async def under_load(server):
    quiet = await loop_times(server)
    *clients, loaded = await asyncio.gather(
        *(client(server.port, n, THINK_SECONDS) for n in range(CLIENTS)), loop_times(server)
    )
    timings = defaultdict(list)
    for route, seconds in (timing for each in clients for timing in each):
        timings[route].append(seconds)
        timings["all"].append(seconds)
    for route, seconds in sorted(timings.items()):
        percentile = statistics.quantiles(seconds, n=20)[-1]
        print(f"  {route:28} {len(seconds):5} requests, 95th percentile {percentile * 1000:4.0f} ms")
    print(f"  A round takes {quiet * 1000:.0f} ms with no reader, and {loaded * 1000:.0f} ms under this load.")


def memory_over_rounds(folder):
    """The loop is driven directly, with every route asked in each hundredth round."""
    monitor = Monitor(FileSource([str(cluster(folder, 100))]))
    with serving(monitor, DashboardOptions(port=0, history=str(folder / "rounds.sqlite")), "") as address:
        reader = httpx.Client(base_url=str(address), trust_env=False)
        for number in range(1, ROUNDS + 1):
            monitor.round()
            for route in ROUTES if number % 100 == 0 else ():
                reader.get(route).raise_for_status()
            if number in (ROUNDS // 10, ROUNDS // 2, ROUNDS):
                print(f"  After {number:,} rounds: {psutil.Process().memory_info().rss / 2**20:.1f} MiB", flush=True)


def agent_cost(folder):
    token = {"ROOMFOR_AGENT_TOKEN": "token"}
    with Server(folder, "--file", cluster(folder, 10), env=token) as server:
        agent = psutil.Popen([ROOMFOR, "agent", "--server", server.url], env=token, stderr=subprocess.DEVNULL)
        time.sleep(5)
        before = sum(agent.cpu_times()[:2])
        time.sleep(60)
        print(
            f"  {(sum(agent.cpu_times()[:2]) - before) / 60:.2%} of a core, {agent.memory_info().rss / 2**20:.0f} MiB"
        )
        agent.terminate()


def latency(folder):
    with Server(folder, "--file", cluster(folder, 5000), "--interval", 3) as server:
        asyncio.run(under_load(server.ready()))


def a_months_bill(folder):
    """The busy cluster, with 150 new jobs running each day. A reading stands for an hour, which the totals allow."""
    snapshot = FileSource([str(busy_cluster(folder / "busy.json"))]).observe()
    history, meter, start = HistoryWriter(folder / "month.sqlite"), Meter(), time.time() - 30 * 86400
    began = time.process_time()
    for hour in range(30 * 24 + 1):
        if hour % 24 == 0:
            jobs = tuple(replace(job, id=f"{hour}-{job.id}") for job in snapshot.jobs)
            holders = tuple(replace(each, job=f"{hour}-{each.job}") for each in snapshot.holders)
            today = replace(snapshot, jobs=jobs, holders=holders)
        meter.observe(today, start + 3600 * hour)
    print(f"  Metering one reading takes {(time.process_time() - began) / hour * 1000:.0f} ms of CPU.")
    history.book(meter.periods, meter.lives)
    history.record(time.time(), Snapshot(), {})
    began = time.process_time()
    cost = cost_answer(History(history.path).bill("job", start, time.time()), "job")
    seconds, mebibytes = time.process_time() - began, history.path.stat().st_size / 2**20
    print(f"  The month takes {mebibytes:.1f} MiB, and its bill of {len(cost.rows):,} jobs {seconds:.2f} s of CPU.")


PARTS = {"latency": latency, "memory": memory_over_rounds, "agent": agent_cost, "cost": a_months_bill}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(f"{part}:", flush=True)
        with tempfile.TemporaryDirectory() as name:
            PARTS[part](Path(name))
