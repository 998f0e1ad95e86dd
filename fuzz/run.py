"""Fuzzes roomfor's own parsers with atheris. Anything but a clear refusal is a fault.

python fuzz/run.py TARGET SECONDS [SAMPLE...]

TARGET is words (quantities, selectors, requests, times, workloads, mountinfo) or documents, which damages the given
samples of any kind that --file reads, value by value. Each kind of fault is printed once.
"""

import copy
import json
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["roomfor"]):
    import roomfor.sources.kubernetes.saved
    import roomfor.sources.yarn.saved  # noqa: F401
    from roomfor.clients.ray.settings import gcs_target
    from roomfor.clients.server_address import ServerAddress
    from roomfor.core.decide import decide
    from roomfor.documents import Document
    from roomfor.errors import RoomforError
    from roomfor.model.constraints import Labels
    from roomfor.parsing.requests import parse_request
    from roomfor.parsing.times import parse_time
    from roomfor.probe import files, mounts
    from roomfor.simulation import workload
    from roomfor.sources import snapshot_file
    from roomfor.sources.files import read_documents
    from roomfor.views.plan.answer import plan_answer
    from roomfor.views.plan.text import plan_text
    from roomfor.views.queues.answer import queues_answer
    from roomfor.views.queues.text import queues_text
    from roomfor.views.status.answer import status_answer
    from roomfor.views.status.text import status_text
    from roomfor.views.why.answer import why_answer
    from roomfor.views.why.text import why_text

ODD_VALUES = [
    None,
    "",
    "NaN",
    "x",
    "-1",
    "1e999",
    "500m",
    "2Ei",
    "\ud800",
    1_700_000_000_000,
    -1,
    0,
    1,
    0.5,
    10**9,
    2**63,
    1e300,
    True,
    [],
    {},
    [None],
    [{}],
    {"x": None},
]
PIECES = [
    "CPU=",
    "memory=",
    "GPU=",
    "in(",
    "gt(",
    ")",
    "!",
    ",",
    " ",
    "*",
    "1",
    "0.5",
    "e9",
    "Gi",
    "m",
    ":",
    "-",
    "T",
    "Z",
    "ago",
    "[",
    "!!timestamp ",
    "&a ",
    "*a",
    "nodes: ",
    "010",
    "://",
    ";",
    '"',
    "\n",
]
faults = set()


def words(data):
    source = atheris.FuzzedDataProvider(data)
    written = "".join(
        source.PickValueInList(PIECES) if source.ConsumeBool() else source.ConsumeUnicodeNoSurrogates(2)
        for _ in range(len(data) // 4)
    )
    mounts.parse_mountinfo(f"1 2 0:3 {written} - cgroup {written}")
    files.cpu_count(written)
    for parse in (
        lambda: workload.read(Document("sample", f"{written}\narrival,duration,CPU\n{written}".encode())),
        lambda: workload.read(Document("sample", f"arrival;duration;x\n0;{written};{written}".encode())),
        lambda: parse_request([written]),
        lambda: parse_request([], bundles=[written]),
        lambda: parse_request(["CPU=1"], selectors=[f"a={written}"], tolerations=[written]).selector.matches(
            Labels({"a": "1"})
        ),
        lambda: parse_time(written, time.time()),
        lambda: ServerAddress.parse(written),
        lambda: gcs_target(written),
        lambda: read_documents([Document("text", written.encode())]),
    ):
        with suppress(RoomforError):
            parse()


def damaged(sample, source):
    root = [copy.deepcopy(sample)]
    for _ in range(source.ConsumeIntInRange(1, 3)):
        parent, key = root, 0
        while isinstance(inner := parent[key], dict | list) and inner and source.ConsumeIntInRange(0, 11):
            parent, key = (
                inner,
                source.PickValueInList(list(inner) if isinstance(inner, dict) else list(range(len(inner)))),
            )
        if parent is not root and not source.ConsumeIntInRange(0, 4):
            del parent[key]
        else:
            parent[key] = copy.deepcopy(source.PickValueInList(ODD_VALUES))
    return root[0]


def documents(data):
    source = atheris.FuzzedDataProvider(data * 8)
    written = json.dumps(damaged(source.PickValueInList(samples), source), default=str)
    try:
        snapshot = read_documents([Document("sample", written.encode())])
    except RoomforError:
        return
    report = decide(snapshot, "fast")
    status_text(status_answer(report), verbose=True)
    why_text(why_answer(report))
    queues_text(queues_answer(report))
    plan_text(plan_answer(report))
    snapshot_file.read(Document("what was saved", snapshot_file.to_text(snapshot).encode()))


def noting_faults(data):
    try:
        target(data)
    except Exception as fault:
        ours = [frame for frame in traceback.extract_tb(fault.__traceback__) if "roomfor" in Path(frame.filename).parts]
        if (kind := (type(fault), ours[-1].filename, ours[-1].lineno, str(fault).partition("]")[2][:20])) not in faults:
            faults.add(kind)
            print(
                f"FAULT {fault!r:.200} at",
                *(f"{Path(each.filename).name}:{each.lineno}" for each in ours[-3:]),
                flush=True,
            )


if __name__ == "__main__":
    target = {"words": words, "documents": documents}[sys.argv[1]]
    samples = [value for path in sys.argv[3:] for value in Document.read(path).values]
    atheris.Setup(
        [
            sys.argv[0],
            f"-max_total_time={sys.argv[2]}",
            "-timeout=30",
            "-max_len=200",
            "-len_control=0",
            "-verbosity=0",
            "-print_final_stats=1",
        ],
        noting_faults,
    )
    atheris.Fuzz()
