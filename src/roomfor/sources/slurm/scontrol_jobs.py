"""The text of `scontrol show job`, with or without -d and -o.

Slurm does not quote free text. A job's name comes before the fields that matter, and its command, comment and paths
after nearly all of them, so those fields are looked for only in between.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from roomfor.model.host_lists import host_names, number_ranges
from roomfor.model.resources import CPU, MEMORY, UNIT, Resources
from roomfor.model.slurm import MIB, Submitter
from roomfor.sources.slurm import notation
from roomfor.sources.slurm.reading import HOLDING_STATES, JobRecord, Reading
from roomfor.sources.slurm.scontrol import fields_of

_HEAD = re.compile(
    r"JobId=(?P<own_id>\d+) "
    r"(?:ArrayJobId=(?P<array>\d+) ArrayTaskId=(?P<tasks>\S+) (?:ArrayTaskThrottle=(?P<most>\d+) )?)?"
    r"(?P<part>HetJobId=\S+ HetJobOffset=\S+ )?JobName=(?P<name>.*?)(?:\s{1,4}HetJobIdSet=\S+)?"
    r"\s{1,4}UserId=(?P<user>[^\s(]+)\(\d+\) GroupId=",
    re.DOTALL,
)
# The fields that differ from job to job, in their order. A ~ skips whatever fields a version or a site puts between.
_BODY = re.compile(
    (
        r"~ Priority=(\S+)~ Account=(\S+) QOS=(\S*)~ JobState=(\S+) Reason=(\S+) Dependency=(\S*)"
        r"~ RunTime=(\S+) TimeLimit=(\S+) TimeMin=(\S+)\s+SubmitTime=(\S+) EligibleTime=(\S+)"
        r"~ StartTime=(\S+) EndTime=(\S+) Deadline=(\S+)~ LastSchedEval=(\S+)~ Partition=(\S+)"
        r"~ (ReqNodeList=\S* ExcNodeList=\S*)\s+NodeList=(\S*)(?: SchedNodeList=(\S+))?"
    ).replace("~ ", r"(?:\S*+\s++)+?")
)
_GOES_ON_TO_A_USER = re.compile(r".* UserId=|.*\n\s*(?:UserId|HetJobIdSet)=")
_SHARE = re.compile(r" Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+) GRES(?:_IDX)?=(\S*)")
_LAST_FIELDS = re.compile(r" (TresPer\w+|CpusPerTres|MemPerTres|Switches|BurstBuffer)=(\S+)")
_ALLOCATED = re.compile(r" (?:Alloc)?TRES=(\S*)")


def read_jobs(text: str, reading: Reading) -> None:
    jobs, unreadable = reading.jobs or {}, 0
    reading.jobs = jobs
    seen = set()
    for record in _records(text):
        try:
            job = _job(record, reading)
        except ValueError as error:
            unreadable += 1
            last_error = f"{record.split()[0]:.30}: {error}"
            continue
        if job is None:
            continue
        if job.own_id in seen:
            unreadable += 1
            last_error = f"job {job.own_id} is listed twice"
        elif job.shares or job.own_id not in jobs:
            jobs[job.own_id] = job
        seen.add(job.own_id)
    if unreadable and not seen:
        raise ValueError(last_error)
    if unreadable:
        reading.gaps.append(f"{unreadable:,} of Slurm's records of jobs could not be read ({last_error}).")


def _records(text: str) -> Iterator[str]:
    """One at a time, since the text may be hundreds of megabytes."""
    start = end = text.find("JobId=")
    while start >= 0 and (end := text.find("\nJobId=", end + 1)) >= 0:
        # A line of a comment may begin so too. A job's comes after an empty line, or goes on to name its user.
        if text[end - 1] == "\n" or _GOES_ON_TO_A_USER.match(text, end + 1):
            yield text[start:end]
            start = end + 1
    if start >= 0:
        yield text[start:]


def _job(record: str, reading: Reading) -> JobRecord | None:
    """None if it has ended."""
    head = _HEAD.match(record)
    end = record.find(" Command=", head.end()) if head else -1
    body = _BODY.match(record, head.end(), end) if head and end >= 0 else None
    if head is None or body is None:
        raise ValueError("it is cut off, or its name or comment has broken it in two")
    own_id, array, tasks, most, part, name, user = head.groups()
    priority, account, qos, state, reason, dependency, run_time, limit, least_time, *others = body.groups()
    submit_time, eligible_time, start_time, end_time, deadline, evaluated, partition, *others = others
    wanted_nodes, nodes, planned_nodes = others
    if state != "PENDING" and state not in HOLDING_STATES:
        return None

    submitted, starts = notation.moment(submit_time) or 0, notation.moment(start_time)
    job = JobRecord(
        array or own_id, name.rstrip(), _submitter(user, account, qos), partition, state, submitted, starts, own_id
    )
    if tasks:
        job.tasks = f"{tasks}%{most}" if most and "%" not in tasks else tasks
    size = record[body.end() : end]
    if state == "PENDING":
        job.reason, job.priority, job.minutes = reason, int(priority), notation.minutes(limit)
        job.eligible_at, job.dependency = notation.moment(eligible_time), notation.text(dependency)
        job.planned_nodes = notation.text(planned_nodes) if planned_nodes else ""
        last_fields = record[max(end, record.rfind(" StdOut=")) :].partition("\n" if "\n" in size else " ")[2]
        job.request, job.reservation = _request(size, wanted_nodes, last_fields, least_time, deadline, bool(part))
        passed = max(submitted, notation.moment(evaluated) or 0)
    else:
        job.ends_at, job.nodes = notation.moment(end_time), notation.text(nodes)
        job.allocated = found[1] if (found := _ALLOCATED.search(size)) else ""
        job.shares = tuple(
            (node, _share(cpus, memory, gres))
            for hosts, cpus, memory, gres in _SHARE.findall(size)
            for node in host_names(hosts)
        )
        passed = (starts or 0) + (notation.seconds(run_time) or 0)
    if passed > reading.latest_moment:
        reading.latest_moment = passed
    return job


@lru_cache(maxsize=16384)
def _submitter(user: str, account: str, qos: str) -> Submitter:
    return Submitter(user, notation.text(account), notation.text(qos))


@lru_cache(maxsize=16384)  # most jobs ask for the same as many others
def _request(
    size: str, wanted_nodes: str, last_fields: str, least_time: str, deadline: str, is_a_part: bool
) -> tuple[frozenset[tuple[str, str]], str]:
    """With the name of its reservation."""
    fields = fields_of(f"{size} {wanted_nodes}") | dict(_LAST_FIELDS.findall(f" {last_fields}"))
    fields |= {"TimeMin": least_time, "Deadline": deadline, "HetJob": "1" if is_a_part else ""}
    return frozenset(fields.items()), fields.get("Reservation", "")


@lru_cache(maxsize=16384)
def _share(cpu_ids: str, mebibytes: str, gres: str) -> Resources:
    cpus = sum(map(len, number_ranges(cpu_ids)))
    return Resources({CPU: cpus * UNIT, MEMORY: int(mebibytes) * MIB}) + notation.gres(gres)
