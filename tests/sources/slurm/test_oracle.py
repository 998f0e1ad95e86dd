"""Seeded random clusters and jobs on the real Slurm. Each remedy is followed, and each job that `fit` allows is submitted.

One controller holds several small clusters that share nothing, so that their waits for the scheduler overlap.
"""

import os
import random
import time
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from roomfor.core.decide import decide_about
from roomfor.core.reporting.room_for import in_queue, room_for
from roomfor.parsing.requests import parse_request
from roomfor.parsing.slurm_terms import SlurmTerms
from roomfor.sources import snapshot_file
from roomfor.sources.slurm.commands import SlurmCommands
from roomfor.views.fit import fit_answer
from roomfor.views.why.answer import why_answer
from tests.rigs.slurm import USERS, VERSIONS, Machine, is_installed, running_slurm
from tests.support import require

pytestmark = [pytest.mark.real, pytest.mark.suite("slurm"), pytest.mark.timeout(3600)]

REMEDIES = int(os.environ.get("ROOMFOR_TEST_SLURM_REMEDIES", "10"))  # on each version
SEED = int(os.environ.get("ROOMFOR_TEST_SEED", "1"))
SITES = 8
ROUNDS_BEFORE_A_FRESH_START = 5
SECONDS_TO_START = 25
QUIET_SECONDS = 3  # for which nothing must change before the cluster is read: several passes of both schedulers


class Site:
    """A few nodes in a partition, some of them also in a second one, with accounts and QOS of their own."""

    def __init__(self, name, seed):
        self.name, self.random = name, random.Random(seed)
        self.flags = {}  # with which each job was submitted
        choice = self.random.choice
        self.machines = [
            Machine(
                f"{name}n{number}",
                cpus=choice([16, 32]),
                memory=choice([64000, 96000, 128000]),
                gpus=choice([4, 8, 8]),
                model=choice(["a100", "a100", "t4"]),
                feature=choice(["fast", "plain"]),
                threads=choice([1, 1, 2]),
            )
            for number in range(choice([3, 4]))
        ]

    def partitions(self):
        name, last = self.name, len(self.machines) - 1
        return (
            f"PartitionName={name} Nodes={name}n[0-{last}] MaxTime=12:00:00 DefaultTime=3:00:00\n"
            f"PartitionName={name}x Nodes={name}n[0-1] MaxTime=6:00:00 PriorityTier={self.random.choice([1, 2])}\n"
        )

    def accounts(self):
        name, choice = self.name, self.random.choice
        of_qos = choice(
            ["MaxTRESPerUser=gres/gpu=4", "MaxJobsPerUser=1", "GrpTRES=cpu=16", "MaxTRESPerAccount=mem=60G"]
        )
        of_qos += choice(["", " MaxWall=4:00:00", " MaxTRESPerJob=gres/gpu=3"])
        of_account = choice(["", "GrpTRES=gres/gpu=10", "GrpJobs=4", "MaxJobs=2", "GrpTRESRunMins=gres/gpu=2400"])
        return f"""
            sacctmgr -i add qos {name}high Priority=100
            sacctmgr -i add qos {name}capped {of_qos}
            sacctmgr -i add account {name} {choice(["", "", "GrpTRES=gres/gpu=18"])}
            sacctmgr -i add account {name}a Parent={name} QOS=normal,{name}high,{name}capped DefaultQOS=normal {of_account}
            sacctmgr -i add account {name}b Parent={name} QOS=normal,{name}high,{name}capped DefaultQOS=normal
            sacctmgr -i add user ann,bob Account={name}a
            sacctmgr -i add user cy,dee Account={name}b
        """

    def fresh_start(self):
        """Commands that end all its jobs, and may drain a node or reserve some."""
        name, chance = self.name, self.random.random
        steps = [f"scancel -A {name}a", f"scancel -A {name}b", f"scontrol delete ReservationName={name}"]
        steps += [f"scontrol update NodeName={machine.name} State=RESUME" for machine in self.machines]
        if chance() < 0.25:
            steps.append(f"scontrol update NodeName={self.random.choice(self.machines).name} State=DRAIN Reason=disk")
        if chance() < 0.35:
            nodes = ",".join(machine.name for machine in self.machines if chance() < 0.7) or self.machines[0].name
            steps.append(
                f"scontrol create reservation ReservationName={name} Nodes={nodes} Users=root Flags=maint,ignore_jobs "
                f"StartTime=now+{self.random.randint(60, 400)}minutes Duration=120"
            )
        return "\n".join(steps)

    def submit(self, slurm, user, flags):
        job = slurm.submit(user, flags)
        self.flags[job] = flags
        return job

    def terms(self):
        choice, user = self.random.choice, self.random.choice(USERS)
        return SlurmTerms(
            user=user,
            account=self.name + ("a" if user in ("ann", "bob") else "b"),
            qos=choice([None, None, None, f"{self.name}high", f"{self.name}capped"]),
            partition=choice([self.name] * 5 + [f"{self.name}x"]),
            time=choice([None, *(str(self.random.randint(20, 600)) for _ in range(8))]),
        )

    def job(self, others):
        """Its user and flags. `others` are the ids of jobs that it may depend on."""
        choice, chance, terms = self.random.choice, self.random.random, self.terms()
        gpus, model = choice([1, 1, 2, 2, 3, 4, 4, 6, 8]), choice(["", "", "", "a100:", "t4:"])
        flags = choice(
            [
                *[f"--gres=gpu:{model}{gpus} -c {choice([1, 3, 4, 8, 12])}"] * 6,
                *[f"-N 2 --gres=gpu:{model}{gpus} -c {choice([2, 8])}"] * 2,
                f"-N 1 --gpus={model}{gpus} -c 4",
                f"-N 2 --ntasks-per-node={choice([2, 4])} --gpus-per-task=1 -c 2",
                f"-n {choice([6, 12, 20, 40])}",
                f"-N 1 --gres=gpu:{gpus} --cpus-per-gpu=2",
                f"-N 1 --gres=gpu:{gpus} --exclusive",
                f"-c {choice([4, 16])}",
            ]
        ).split()
        memory = [f"--mem={choice([8, 30, 50, 90])}G", f"--mem-per-cpu={choice([1, 3, 6])}G", "", "", ""]
        flags.append(choice([*memory, "--mem-per-gpu=7G" if "gpu" in " ".join(flags) else "--mem=0"]))
        extras = ["-C fast", "-C 'fast|plain'", f"-w {choice(self.machines).name}", f"-x {choice(self.machines).name}"]
        extras += ["--hold", "--begin=now+3hours", "--array=0-3", "--array=0-5%1", f"-p {self.name},{self.name}x"]
        extras += [f"-d {choice(['afterok', 'afterany'])}:{choice(others)}"] if others else []
        return terms.user, " ".join([sbatch_flags(terms), *flags, choice(extras) if chance() < 0.35 else ""])


def sbatch_flags(terms):
    named = {"-A": terms.account, "-q": terms.qos, "-p": terms.partition, "-t": terms.time, "-N": terms.nodes}
    return " ".join(f"{flag} {value}" for flag, value in named.items() if value)


@dataclass
class Trial:
    kind: str  # the action of a remedy, or what `fit` answered
    job: str
    running: int  # so many of its tasks must come to run
    story: str


def follow_a_remedy(slurm, site, snapshot, states):
    waiting = [work for work in snapshot.demands if work.queue.startswith(site.name)]
    site.random.shuffle(waiting)
    for work in waiting:
        entry = next(
            each for each in why_answer(decide_about(snapshot, work.job), work.job).waiting if each.job == work.job
        )
        if entry.remedy_records:
            sentence, record = site.random.choice(list(zip(entry.remedies, entry.remedy_records, strict=True)))
            if record.action == "resubmit":
                slurm.shell(entry.user, f"scancel {work.job}")
                job = site.submit(slurm, entry.user, f"{site.flags[work.job]} {sentence.split('`')[1]}")
                return Trial(record.action, job or "refused", 1, f"{entry.message} {sentence}")
            # Nobody but an administrator may both change one user's job and cancel another's.
            slurm.shell(entry.user if record.paid_by == "requester" else "root", record.command)
            kind = "+".join(sorted({target.setting or record.action for target in record.targets}))
            return Trial(kind, work.job, states[work.job].count("RUNNING") + 1, f"{entry.message} {record.command}")
    return None


def submit_what_fit_was_asked(slurm, site, snapshot):
    choice = site.random.choice
    terms = replace(site.terms(), nodes=choice([None, None, None, "2"]))
    gpus, model, cpus = choice([1, 1, 2, 4]), choice(["", "", ":a100"]), choice([1, 3, 8])
    memory, copies = choice([None, None, 6, 40]), choice([1, 1, 1, 3])
    resources = [f"GPU{model}={gpus}", f"CPU={cpus}", *([f"memory={memory}Gi"] if memory else [])]
    room = room_for(snapshot, in_queue(parse_request(resources, copies, terms=terms), None, snapshot))
    fit, largest = fit_answer(room), room.capacity.terms.largest
    flags = f"--gres=gpu{model}:{gpus} -c {cpus}" + (f" --mem={memory}G" if memory else "")
    kind, expected = f"fit {fit.answer}", min(max(fit.fits_now, 1), copies)
    if fit.answer == "no" and largest and choice([True, False]):
        size, terms = largest.numbers(), replace(terms, nodes=None)
        flags = f"--gres=gpu{model}:{size['GPU']} -c {size['CPU']} --mem={size['memory'] >> 20}M"
        kind, copies = "fit largest", 1
    flags = f"{sbatch_flags(terms)} {flags}" + (f" --array=1-{copies}" if copies > 1 else "")
    job = site.submit(slurm, terms.user, flags) or "refused"
    return Trial(kind, job, expected, f"{terms.user}: sbatch {flags}. {[each.message for each in fit.waiting]}")


def wait_until_quiet(slurm):
    last, since, deadline = None, time.monotonic(), time.monotonic() + 60
    while time.monotonic() - since < QUIET_SECONDS and time.monotonic() < deadline:
        listing = slurm.shell("root", "squeue -ah -S i -o '%i %T %r %Y'")
        if listing != last or "COMPLETING" in listing:
            last, since = listing, time.monotonic()
        time.sleep(0.5)


def must_start(trial):
    return trial.kind not in ("fit no", "fit unknown")


def outcomes(slurm, trials):
    """Whether each started."""
    deadline = time.monotonic() + SECONDS_TO_START
    time.sleep(QUIET_SECONDS)
    while True:
        states = slurm.states()
        started = [states.get(trial.job, []).count("RUNNING") >= trial.running for trial in trials]
        is_settled = all(has or not must_start(trial) for trial, has in zip(trials, started, strict=True))
        if is_settled or time.monotonic() > deadline:
            return started
        time.sleep(0.5)


def fill(slurm, site, snapshot):
    """Submits until a few of its jobs should be waiting."""
    jobs = [job.id for job in snapshot.jobs if job.queue.startswith(site.name)] if snapshot else []
    waiting = [work for work in snapshot.demands if work.queue.startswith(site.name)] if snapshot else []
    for _ in range(max(3 - len(waiting), 0) if jobs else site.random.randint(8, 12)):
        jobs += filter(None, [site.submit(slurm, *site.job(jobs))])


@pytest.mark.parametrize("version", VERSIONS)
def test_remedies_start_the_job_and_what_fit_allows_starts(version, tmp_path, monkeypatch):
    require(is_installed(version), f"root, and Slurm {version} from tests/rigs/install_slurm.sh")
    sites = [Site(f"s{number}", f"{SEED} {version} {number}") for number in range(SITES)]
    machines = [machine for site in sites for machine in site.machines]
    tried, started, failures = Counter(), Counter(), []

    def remedies(counts):
        return sum(count for kind, count in counts.items() if not kind.startswith("fit"))

    with running_slurm(tmp_path, version, machines, "".join(site.partitions() for site in sites)) as slurm:
        monkeypatch.setenv("PATH", f"{slurm.commands_of('ann')}:{os.environ['PATH']}")
        slurm.shell("root", "".join(site.accounts() for site in sites))
        snapshot = None
        for round_number in range(REMEDIES):
            if round_number % ROUNDS_BEFORE_A_FRESH_START == 0:
                slurm.shell("root", "\n".join(site.fresh_start() for site in sites), check=False)
                wait_until_quiet(slurm)
                snapshot = None
            for site in sites:
                fill(slurm, site, snapshot)
            wait_until_quiet(slurm)
            snapshot, states = SlurmCommands().observe(), slurm.states()
            assert not snapshot.warnings
            trials = []
            for site in sites:
                trial = follow_a_remedy(slurm, site, snapshot, states) if site.random.random() < 0.7 else None
                trials.append(trial or submit_what_fit_was_asked(slurm, site, snapshot))
            for site, trial, has_started in zip(sites, trials, outcomes(slurm, trials), strict=True):
                tried[trial.kind] += 1
                started[trial.kind] += has_started
                if has_started != must_start(trial) and trial.kind != "fit unknown":
                    saved = tmp_path / f"round-{round_number}.json"
                    saved.write_text(snapshot_file.to_text(snapshot))
                    print(f"\nJob {trial.job}, {trial.kind}, started: {has_started}. {trial.story}\n  See {saved}")
                    print(slurm.shell("root", f"squeue -A {site.name}a,{site.name}b -o '%i %P %T %r %Q %S %l %N %Y'"))
                    failures += [trial] if must_start(trial) else []
            if remedies(tried) >= REMEDIES:
                break

    print(f"\nSlurm {version}: {remedies(started)} of {remedies(tried)} remedies started the job.")
    for kind in sorted(tried):
        print(f"  {kind}: {started[kind]} of {tried[kind]} started")
    assert remedies(tried) >= REMEDIES
    assert [trial for trial in failures if trial.kind.startswith("fit")] == []
    assert len(failures) <= max(remedies(tried) // 100, 1), failures
