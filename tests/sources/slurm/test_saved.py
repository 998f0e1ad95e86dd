"""Output that a real Slurm printed. The remedies that are expected here were run there, and started the job."""

import json
import re
import shutil
from pathlib import Path

import pytest

import roomfor as api
from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.resources import UNIT
from roomfor.sources import snapshot_file
from roomfor.sources.slurm import scontrol, scontrol_jobs
from roomfor.sources.slurm.nodes import node_of
from roomfor.sources.slurm.partitions import backfill_of, partition_of
from roomfor.sources.slurm.reading import Reading
from roomfor.sources.slurm.replies import read_reply
from tests.support import ROOT, roomfor, roomfor_json, shared, snapshot

SAVED = Path(__file__).with_name("saved")
EXAMPLE = ROOT / "examples/slurm"


def read(*paths):
    return api.Source(files=list(map(str, paths))).read(names=True)


def entry(who, *paths):
    return api.why(who, api.Source(files=list(map(str, paths)))).waiting[0]


def commands(waiting):
    return [record.command for record in waiting.remedy_records or ()]


@pytest.fixture
def edited(tmp_path):
    """The example, with a pattern replaced in one of its files."""
    folder = Path(shutil.copytree(EXAMPLE, tmp_path / "slurm"))

    def edit(name, old, new):
        text, changes = re.subn(old, new, (folder / name).read_text())
        assert changes
        (folder / name).write_text(text)
        return folder

    return edit


@pytest.mark.parametrize(
    ("folder", "job", "reason", "said", "command"),
    [
        ("full-24.11", "finetune", "full", "0 of 20 GPU left", "scancel 17"),
        ("fragmented-24.11", "train", "fragmented", "8 are free, but at most 3", "scancel 12"),
        ("fragmented-22.05", "train", "fragmented", "8 are free, but at most 3", "scancel 3"),
        ("memory-24.11", "infer", "fragmented", "at most 10 GiB", "scontrol update JobId=34 MinMemoryCPU=2560"),
        ("backfill-24.11", "sweep", "queued", "kept for job 4 (big-run", "scontrol update JobId=5 TimeLimit=1:50:00"),
        ("maintenance-24.11", "30", "reserved", "firmware", "scontrol update JobId=30 TimeLimit=1:50:00"),
        ("qos-gpus-24.11", "seed-2", "quota", "Taken: 3 GPU, by job 36 (seed-1, user ann) with 3 GPU.", "scancel 36"),
        ("job-counts-24.11", "prep-3", "quota", "allows user bob 2 jobs", "scancel 22"),
        ("job-counts-22.05", "9_5", "quota", "lets 2 of its tasks", "scontrol update JobId=9 ArrayTaskThrottle=3"),
        ("dependency-24.11", "train", "held", "job 6 (prepare, user ann) to", "scontrol update JobId=7 Dependency="),
        ("dependency-24.11", "report", "held", "will never happen", "scontrol update JobId=9 Dependency="),
        ("held-and-begin-24.11", "draft", "held", "held by its user", "scontrol release 20"),
        ("held-and-begin-24.11", "nightly", "held", "no sooner than", "scontrol update JobId=21 StartTime=now"),
        ("partition-time-24.11", "35", "too_large", "MaxTime", "scontrol update JobId=35 TimeLimit=8:00:00"),
    ],
)
def test_the_cause_is_named_with_the_command_that_cures_it(folder, job, reason, said, command):
    waiting = entry(job, SAVED / folder)
    assert (waiting.reason, said in waiting.message, command in commands(waiting)) == (reason, True, True), waiting


def test_what_did_not_start_the_job_is_not_offered():
    assert len(commands(entry("sweep", SAVED / "backfill-24.11"))) == 1  # emptying the node does not
    assert commands(entry("finetune", SAVED / "full-24.11")) == ["scancel 17"]  # nor does a shorter time limit


def test_the_latest_start_names_the_job_that_decides_it():
    waiting = entry("finetune", SAVED / "full-24.11")
    assert re.search(r"starts by \d\d:\d\d, when job 17 \(tts-eval, user dee\) reaches its time limit", waiting.message)
    assert 3570 < waiting.starts_in_seconds[1] < 3600


@pytest.mark.parametrize(
    ("folder", "text", "others"),
    [
        ("job-counts-24.11", "job-details.txt node.txt", "job.json node.json"),
        ("fragmented-22.05", "job-details.txt node.txt", "squeue.json sinfo.json"),
        ("fragmented-22.05", "job-details.txt node.txt", "job.txt node.txt"),
    ],
)
def test_every_form_of_one_listing_reads_alike(folder, text, others):
    first, second = (read(*(SAVED / folder / name for name in names.split())) for names in (text, others))
    assert first.nodes == second.nodes
    assert {(each.id, each.node, each.resources) for each in first.holders} == {
        (each.id, each.node, each.resources) for each in second.holders
    }
    assert [(each.slurm.id, each.slurm.ask) for each in first.demands] == [
        (each.slurm.id, each.slurm.ask) for each in second.demands
    ]


@pytest.mark.parametrize("folder", ["varied-24.11", "varied-22.05", "varied-24.11-rest", "varied-22.05-rest"])
def test_requests_and_limits_read_alike_in_every_version_and_form(folder):
    found = read(SAVED / folder)
    asked = {work.name: (work.count, work.resources.numbers()) for work in found.demands}
    assert asked["a"] == (1, {"CPU": 8, "GPU": 4, "memory": 12 * 2**30})  # CPUs and memory for each GPU of each task
    assert asked["d"][1]["GPU:a100"] == asked["d"][1]["GPU"] == 12
    assert asked["grid"] == (9, {"CPU": 1, "memory": 1000 * 2**20})  # 4-20:2
    whole = next(work.slurm.ask for work in found.demands if work.name == "b")
    assert (whole.exclusive, whole.all_memory, whole.features) == (True, True, (("nvlink",), ("plain",)))
    assert [each.resources.of("CPU") // UNIT for each in found.holders if each.id == "1"] == [6, 4]
    assert "QOS capped allows user cy 4 GPU" in entry("e", SAVED / folder).message
    assert "Account research allows all its jobs together 19 GPU" in entry("d", SAVED / folder).message
    assert {job.name for job in found.jobs if job.id == "2"} == {"my run JobState=RUNNING x|y"}
    assert [node.note for node in found.nodes if not node.usable] == ["IDLE+DRAIN: bad disk password=*** x=y"]
    assert snapshot(snapshot_file.to_text(found)) == found and not found.partial


def test_one_line_for_each_record_reads_as_many_do(tmp_path):
    for name in ("job.txt", "node.txt", "partition.txt"):
        text = re.sub(r"\n +", " ", (EXAMPLE / name).read_text()).replace("\n\n", "\n")
        (tmp_path / name).write_text(text)
    assert entry("sweep", tmp_path).remedies == entry("sweep", EXAMPLE).remedies


@pytest.mark.parametrize("gap", ["\n", "\n  \n"])
def test_jobs_are_told_apart_whatever_an_editor_did_to_the_empty_lines(gap, edited):
    assert read(edited("job.txt", "\n\n", gap)) == read(EXAMPLE)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_other_line_ends_and_utf_16_change_nothing(line_end, tmp_path):
    for file in EXAMPLE.iterdir():
        (tmp_path / file.name).write_text(file.read_text(), encoding="utf-16", newline=line_end)
    assert read(tmp_path) == read(EXAMPLE)


def test_a_comment_that_looks_like_fields_or_like_a_job_changes_no_request(edited):
    folder = edited(
        "job.txt", "   StdErr", "   Comment=x NumNodes=9 TresPerJob=gres/gpu:7\nJobId=1 JobName=y\n   StdErr"
    )
    assert read(folder).demands == read(EXAMPLE).demands


def test_a_record_that_cannot_be_read_is_told_and_takes_away_every_remedy(edited):
    folder = edited("job.txt", "JobName=big-run", "JobName=big\n\nJobId=x")
    assert "records of jobs could not be read" in read(folder).warnings[0]
    assert (entry("sweep", folder).reason, entry("sweep", folder).remedies) == ("unknown", [])


def test_hidden_jobs_never_look_like_an_empty_cluster(edited):
    folder = edited("job.txt", r"(?s)\A.*", "No jobs in the system\n")
    assert read(folder).partial and "jobs that were not listed" in read(folder).warnings[0]
    edited("config.txt", r"PrivateData += none", "PrivateData = jobs,usage")
    assert "hides other people's jobs" in read(folder).warnings[0]
    assert api.fit({"GPU": 1}, folder, time=10, user="ann").answer == "unknown"
    assert api.fit({"GPU": 8}, folder, time=10, user="ann").answer == "no"


@pytest.mark.parametrize(
    "reply",
    [
        {"errors": [{"error": "Unable to contact slurm controller"}], "jobs": []},
        {"errors": [], "last_update": {"set": True, "infinite": False, "number": 0}, "jobs": []},
    ],
)
def test_json_that_was_printed_while_the_controller_was_down_is_refused(reply, tmp_path):
    (tmp_path / "job.json").write_text(json.dumps(reply | {"meta": {"plugin": {"type": "openapi/v0.0.38"}}}))
    with pytest.raises(InputError, match=r"job\.json.*controller"):
        read(EXAMPLE / "node.txt", tmp_path / "job.json")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("node.txt", r"(?s)   State=MIXED.*", "", "NodeName=gpu1 is cut off"),
        ("node.txt", "CPUAlloc=16", "CPUAlloc=many", "'many' is not an amount"),
        ("job.txt", r"SubmitTime=\S+", "SubmitTime=12:00", "SLURM_TIME_FORMAT"),
        ("qos.txt", "MaxWall", "Max Wall", "no column MaxWall"),
        ("qos.txt", "capped", "cap|ped", "more or fewer columns"),
        ("job.txt", r"SchedNodeList=\S+", "SchedNodeList=n[1-999][1-999]", "more than 200,000 hosts"),
    ],
)
def test_damaged_output_is_refused_with_the_cause(name, old, new, message, edited):
    with pytest.raises(InputError, match=message):
        read(edited(name, old, new))


def test_the_table_of_squeue_is_not_enough():
    with pytest.raises(InputError, match="scontrol -a -d show job"):
        read(SAVED / "backfill-24.11/squeue.txt", SAVED / "backfill-24.11/node.txt")


def test_a_reason_that_cannot_be_checked_is_quoted_and_not_guessed_at(edited):
    waiting = entry("sweep", edited("job.txt", "Reason=Priority", "Reason=Licenses"))
    assert (waiting.reason, waiting.blockers, waiting.remedies) == ("unknown", ["queued"], [])
    assert 'Slurm says "Licenses": a licence that it needs is not free.' in waiting.message


def test_a_job_that_slurm_has_planned_is_never_called_impossible(edited):
    assert entry("sweep", edited("partition.txt", "MaxTime=08", "MaxTime=01")).reason == "unknown"


def test_only_an_arrays_waiting_tasks_are_changed_and_its_id_is_quoted(edited):
    folder = edited("job.txt", "JobId=5 ", "JobId=5 ArrayJobId=5 ArrayTaskId=2-9,12 ")
    assert commands(entry("5_12", folder)) == ["scontrol update 'JobId=5_[2-9,12]' TimeLimit=1:50:00"]
    edited("job.txt", "2-9,12", "2-9,1...")
    assert commands(entry("5", folder)) == [] and "SLURM_BITSTR_LEN" in read(folder).warnings[0]


def test_jobs_are_found_by_user_account_and_qos():
    def names(who=None, **narrowed):
        return [waiting.name for waiting in api.why(who, EXAMPLE, **narrowed).waiting]

    assert names("ann") == names(user="ann") == names(queue="vision") == names(queue="qos:normal") == ["sweep"]
    assert names(queue="gpu") == names(queue="root") == ["big-run", "sweep"]


def test_queues_are_partitions_accounts_and_qos():
    queues = {queue["name"]: queue for queue in roomfor_json("queues", "--file", EXAMPLE)["queues"]}
    figures = {name: (queue["pending_jobs"], queue["used"].get("GPU", 0)) for name, queue in queues.items()}
    assert figures == {
        "gpu": (2, 16),
        "account:root": (2, 16),
        "account:speech": (1, 8),
        "account:vision": (1, 8),
        "qos:high": (1, 0),
        "qos:normal": (1, 16),
    }
    assert [name for name, queue in queues.items() if queue["leaf"]] == ["gpu"]


def test_slurm_is_not_scaled_and_its_terms_are_for_no_other_scheduler():
    scaled = roomfor("plan", "--file", EXAMPLE, "--config", ROOT / "examples/process.yaml")
    assert scaled.returncode == 2 and "does not scale" in scaled.stderr
    with pytest.raises(InputError, match="only for Slurm"):
        api.fit({"GPU": 1}, ROOT / "examples/cluster.yaml", time=10)


def of_other_sites(reader, *names):
    reading = Reading()
    for name in names:
        reader(Document.read(shared(f"field/slurm/{name}")).data.decode(), reading)
    return reading


def test_other_sites_partitions_and_settings():
    settings = of_other_sites(scontrol.read_settings, "gcm-config.txt").settings
    assert (backfill_of(settings).most_jobs, backfill_of(settings).resolution_seconds) == (1500, 180)
    listed = of_other_sites(scontrol.read_partitions, "gcm-partitions.txt", "osc-partitions.txt").partitions
    partitions = {name: partition_of(fields, settings, 28) for name, fields in listed.items()}
    assert (partitions["partition1"].qos, partitions["partition1"].default_memory.per_node) == ("qos1", 61440)
    assert partitions["gpubackfill-parallel"].exclusive and "pcon0003" in partitions["debug"].denied_accounts


def test_other_sites_nodes_and_jobs():
    (fields,) = of_other_sites(scontrol.read_nodes, "mila-node.txt").nodes.values()
    node = node_of(fields, snapshot("nodes: [{resources: {}}]").nodes[0].resources, False, True)
    assert (node.resources.of("GPU:rtx8000"), node.available.of("GPU")) == (8 * UNIT, 0)
    jobs = of_other_sites(scontrol_jobs.read_jobs, "mila-jobs.txt", "gcm-job-details.txt").jobs
    assert [job.reason[:12] for job in jobs.values()] == ["JobHeldAdmin", "ReqNodeNotAv", ""]
    assert [held.of("GPU") // UNIT for _, held in jobs["8401413"].shares] == [8] * 8

    reading, job = Reading(), json.loads(shared("field/slurm/nebius-job.json").read_text())
    read_reply(json.dumps({"jobs": [job | {"job_state": ["RUNNING"]}]}).encode(), reading)
    assert [name for name, _ in reading.jobs["349"].shares] == ["worker-1", "worker-0"]
    old = read(shared("field/slurm/rivos-sinfo.json"), shared("field/slurm/rivos-squeue.json"))
    assert old.nodes[0].available.of("CPU") == 60 * UNIT and old.jobs and old.partial
