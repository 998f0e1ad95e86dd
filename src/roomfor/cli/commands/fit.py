"""roomfor fit"""

import click

from roomfor.cli.options import config_option, flag_group, json_option, show, source_options
from roomfor.cli.waiting import NO, YES, Progress, seconds_allowed, timeout_option, wait_for
from roomfor.errors import InputError
from roomfor.model.reasons import Group, Reason
from roomfor.model.record import MAX_COUNT
from roomfor.model.snapshot import Snapshot
from roomfor.model.work import Strategy
from roomfor.parsing.slurm_terms import SlurmTerms
from roomfor.runtime.sources import SourceChoice

_SLURM_OPTIONS = (
    click.option("-t", "--time", metavar="LIMIT", help="Slurm: the time limit, such as 2:00:00."),
    click.option("-N", "--nodes", metavar="NUMBER", help="Slurm: so many nodes, each with these resources."),
    click.option("-p", "--partition", metavar="NAME", help="Slurm: the partition. Default: the cluster's."),
    click.option("--account", metavar="NAME", help="Slurm: the account. Default: the user's."),
    click.option("--qos", metavar="NAME", help="Slurm: the QOS. Default: the account's."),
    click.option("--user", metavar="NAME", help="Slurm: whose limits count. Default: whoever reads the cluster."),
)


@click.command("fit")
@click.argument("resources", nargs=-1, metavar="RESOURCE=AMOUNT...")
@click.option("-f", "--job", "job_path", metavar="FILE", help="A manifest or an sbatch script. - is standard input.")
@click.option("--gpu", metavar="MODEL[:NUMBER]", help="GPUs of one model, such as h100:4. Says how to ask for them.")
@click.option("--count", type=click.IntRange(1, MAX_COUNT), default=1, help="How many copies are wanted.")
@click.option("-l", "--selector", "selectors", metavar="KEY=VALUE", multiple=True, help="Also KEY=!a, KEY=in(a,b).")
@click.option("--bundle", "bundles", metavar="[N*]CPU=1,GPU=1", multiple=True, help="A gang's bundle. May repeat.")
@click.option(
    "--strategy",
    type=click.Choice([each.value for each in Strategy], case_sensitive=False),
    help="The gang's. Without --bundle, the --count copies form one gang.",
)
@click.option("--tolerate", "tolerations", metavar="KEY[=VALUE][:EFFECT]", multiple=True, help="A taint to accept.")
@click.option("--queue", metavar="NAME", help="Count the limits of this queue, namespace or LocalQueue.")
@click.option("--priority", metavar="NUMBER|CLASS", help="The pod's or the job's. Says whom it would preempt.")
@flag_group("terms", SlurmTerms, _SLURM_OPTIONS)
@click.option("--wait", is_flag=True, help="Return once there is room, or once there never can be.")
@timeout_option
@config_option
@json_option
@source_options
def command(
    choice: SourceChoice,
    resources: tuple[str, ...],
    job_path: str | None,
    gpu: str | None,
    count: int,
    selectors: tuple[str, ...],
    bundles: tuple[str, ...],
    strategy: str | None,
    tolerations: tuple[str, ...],
    queue: str | None,
    priority: str | None,
    terms: SlurmTerms,
    wait: bool,
    timeout: str | None,
    config_path: str | None,
    as_json: bool,
) -> None:
    """Whether there is room for some work, and what would make room.

    It exits with 3 unless the answer is yes. With --json and without --wait it exits with 0, whatever the answer.

    \b
    Examples:
      roomfor fit CPU=4 GPU=8 memory=32Gi --count 2
      roomfor fit --gpu h100:4
      roomfor fit --bundle '4*GPU=1' --strategy STRICT_SPREAD -l zone=a
      roomfor fit GPU=8 --kube --queue research --priority 1000
      roomfor fit -f job.yaml --kube
      roomfor fit GPU:a100=4 CPU=16 --slurm --partition gpu --time 2:00:00
    """
    from roomfor.core.reporting.room_for import in_queue, room_for
    from roomfor.parsing.requests import parse_request
    from roomfor.views.fit import Fit, fit_answer, fit_headline, fit_text

    resources += (f"GPU={gpu}",) if gpu else ()
    if job_path is None:
        work = parse_request(resources, count, selectors, bundles, strategy, tolerations, terms)
    elif resources or count != 1 or selectors or bundles or strategy or tolerations:
        raise InputError("With -f, the file says what is needed. To read the cluster from a file, give --file.")
    elif job_path == "-" and "-" in choice.files:
        raise InputError("Standard input can be the job or the cluster, but not both.")
    else:
        from roomfor.runtime.job_files import JobFile

        job = JobFile(job_path, terms, choice)

    def ask(snapshot: Snapshot) -> tuple[Fit, Progress]:
        if job_path is None:
            fit = fit_answer(room_for(snapshot, in_queue(work, queue, snapshot, priority)))
            has_room = bool(fit)
        else:
            fit, has_room = job.fit(snapshot, queue, priority)
        if has_room:
            return fit, Progress(YES if fit else NO)
        if wait and fit.answer == "after_new_node":  # only the job's submission brings that node
            return fit, Progress(YES)
        is_hopeless = fit.answer != "unknown" and any(Group.NEVER in Reason(each.reason).groups for each in fit.waiting)
        return fit, Progress(NO if is_hopeless or not wait else None, fit_headline(fit))

    fit, exit_code = wait_for(choice, config_path, seconds_allowed(wait, timeout), ask)
    show(fit, as_json, fit_text)
    click.get_current_context().exit(exit_code if wait or not as_json else YES)
