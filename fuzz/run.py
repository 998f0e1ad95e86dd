"""Fuzzes roomfor's own parsers with atheris. Anything but a clear refusal is a fault.

python fuzz/run.py TARGET SECONDS [SAMPLE...]

TARGET is one of:
  words      quantities, selectors, requests, times, workloads, mountinfo and scraps of YAML
  documents  samples of any kind that --file reads, and the snapshot of each, damaged value by value
  configs    the same for cluster configs and KubeRay manifests. Give none for AWS, since reading one calls EC2

Each kind of fault is printed once, and any fault makes the exit code 1.
"""

import copy
import json
import os
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["roomfor"]):
    import roomfor.sources.kubernetes.reading.saved
    import roomfor.sources.yarn.saved  # noqa: F401
    from roomfor import config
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
    from roomfor.views import config as config_view
    from roomfor.views.answer import to_json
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
    for answer, text in (
        (status_answer(report), lambda status: status_text(status, verbose=True)),
        (why_answer(report), why_text),
        (queues_answer(report), queues_text),
        (plan_answer(report), plan_text),
    ):
        text(answer).encode()
        to_json(answer)
    snapshot_file.read(Document("what was saved", snapshot_file.to_text(snapshot).encode()))


def configs(data):
    source = atheris.FuzzedDataProvider(data * 8)
    with tempfile.NamedTemporaryFile("w") as file, suppress(RoomforError):
        json.dump(damaged(source.PickValueInList(samples), source), file, default=str)
        file.flush()
        config_view.text(config_view.answer(config.load(file.name))).encode()


def samples_in(path):
    document = Document.read(path)
    values = document.values
    yield values[0] if len(values) == 1 else {"kind": "List", "items": values}
    if target is documents:
        with suppress(RoomforError):
            yield json.loads(snapshot_file.to_text(read_documents([document])))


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
    if time.monotonic() > deadline:
        print(f"{len(faults)} kinds of fault", flush=True)
        os._exit(1 if faults else 0)  # libFuzzer takes any exception, even SystemExit, for a crash


if __name__ == "__main__":
    target = {"words": words, "documents": documents, "configs": configs}[sys.argv[1]]
    samples = [sample for path in sys.argv[3:] for sample in samples_in(path)]
    deadline = time.monotonic() + float(sys.argv[2])
    atheris.Setup(
        [
            sys.argv[0],
            "-timeout=30",
            "-max_len=200",
            "-len_control=0",
            "-verbosity=0",
        ],
        noting_faults,
    )
    atheris.Fuzz()
