"""`queues` for a terminal."""

from roomfor.model.resources import CPU, GPU, MEMORY
from roomfor.model.snapshot import SchedulerName, Snapshot
from roomfor.views import words
from roomfor.views.answer import Numbers
from roomfor.views.gpu_models import add_gpu_models
from roomfor.views.histograms import Histograms, bars
from roomfor.views.page import Page
from roomfor.views.queues.answer import FlavorAnswer, QueueAnswer, Queues, WaitingJob
from roomfor.views.why.schedulers.registry import wording_of

_ROWS_SHOWN = 20
_COLUMNS = (GPU, CPU, MEMORY)


def queues_text(answer: Queues, verbose: bool = False) -> str:
    page = Page()
    first = answer.queues[0]
    if first.waiting_jobs is None:
        _overview(page, answer, verbose)
    else:
        _in_depth(page, first, wording_of(Snapshot(SchedulerName(answer.scheduler))).request_noun, verbose)
    page.warnings(answer.warnings)
    return str(page)


def _overview(page: Page, answer: Queues, verbose: bool) -> None:
    names = [name for name in _COLUMNS if any(name in queue.free for queue in answer.queues)]
    guarantees = any(queue.free_guaranteed is not None for queue in answer.queues)
    kinds = len({queue.kind for queue in answer.queues}) > 1
    depths = _depths(answer.queues) if kinds else {}
    rows = [
        [
            "  " * depths.get(queue.name, 0) + queue.name + (f" ({queue.note})" if queue.note else ""),
            *([queue.kind or ""] if kinds else []),
            f"{queue.pending_jobs:,}" + (f" ({queue.master_only_jobs:,})" if queue.master_only_jobs else ""),
            f"{queue.pending_containers:,}",
            *(
                (f"{_cell(queue.free_guaranteed, name)} / " if guarantees else "") + _cell(queue.free, name)
                for name in names
            ),
            _request(queue.largest_request, queue.histograms),
        ]
        for queue in answer.queues
    ]
    titles = ["QUEUE", "KIND"] if kinds else ["QUEUE"]
    figures = ["JOBS WAITING", "PENDING", *(f"FREE {name.upper()}" for name in names)]
    right = range(len(titles), len(titles) + len(figures))
    page.table(rows, header=[*titles, *figures, "LARGEST REQUEST NOW"], right=right, indent=0)
    page.line()
    starved = [queue.starvation for queue in answer.queues if queue.starvation and queue.leaf]
    for verdict in starved[: None if verbose else _ROWS_SHOWN]:
        page.line(verdict, colour="red")
    if not verbose and len(starved) > _ROWS_SHOWN:
        page.line(f"(and {len(starved) - _ROWS_SHOWN:,} more are starved; -v lists all)")
    if guarantees and answer.histograms[GPU] and not starved and any(queue.pending for queue in answer.queues):
        page.line("No queue is starved: what each waits for is free in total, or is beyond its guarantee.")
    if any(queue.master_only_jobs for queue in answer.queues):
        page.line("In brackets: waiting jobs that run only their application master.")
    if guarantees and names:
        page.line("Free is shown as: within its guarantee / up to its maximum.")
    if short := [queue.name for queue in answer.queues if queue.sure_of is not None]:
        page.line(f"Usable nodes cannot honour every guarantee: see {words.listed(short)}.", colour="yellow")
    page.line("`roomfor queues NAME` lists a queue's waiting jobs and biggest users.")
    add_gpu_models(page, answer.gpu_models)
    _histograms(page, "Nodes", answer.histograms, answer.free)
    pools: dict[tuple[str, ...], list[QueueAnswer]] = {}
    for queue in answer.queues:
        if queue.histograms != answer.histograms:
            pools.setdefault(tuple(queue.selectors or ()), []).append(queue)
    for members in list(pools.values())[: None if verbose else _ROWS_SHOWN]:
        title = f"Nodes of {words.listed(queue.name for queue in members)}"
        _histograms(page, title, members[0].histograms, members[0].free)


def _depths(queues: list[QueueAnswer]) -> dict[str, int]:
    depths: dict[str, int] = {}
    for queue in queues:
        depths[queue.name] = depths.get(queue.parent or "", -1) + 1
    return depths


def _flavor_table(page: Page, flavors: list[FlavorAnswer]) -> None:
    rows = [
        [
            flavor.name,
            name,
            *(
                _cell(each, name)
                for each in (
                    flavor.nominal,
                    flavor.used,
                    flavor.borrowed,
                    flavor.may_borrow,
                    flavor.may_lend,
                    flavor.free,
                )
            ),
        ]
        for flavor in flavors
        for name in flavor.nominal
    ]
    page.heading("Quota by flavor:")
    header = ["FLAVOR", "RESOURCE", "NOMINAL", "USED", "BORROWED", "MAY BORROW", "MAY LEND", "FREE"]
    page.table(rows, header=header, right=range(2, len(header)))


def _in_depth(page: Page, queue: QueueAnswer, request_noun: str, verbose: bool) -> None:
    title = queue.kind[0].upper() + queue.kind[1:] if queue.kind else "Queue"
    page.heading(f"{title} {queue.name}{f' ({queue.note})' if queue.note else ''}")
    masters = f" ({queue.master_only_jobs:,} with only an application master)" if queue.master_only_jobs else ""
    pending = words.counted(queue.pending_containers, request_noun)
    page.line(f"{words.counted(queue.pending_jobs, 'job')} waiting{masters}, {pending} pending.", 1)
    if queue.starvation:
        page.line(queue.starvation, 1, colour="red")
    page.line(f"Largest request that could start now: {_request(queue.largest_request, queue.histograms)}.", 1)
    larger = {name: most for name, most in queue.most_in_one_request.items() if most != queue.largest_request.get(name)}
    if elsewhere := words.listed((words.shown_resources({name: most}) for name, most in larger.items()), "or"):
        page.line(f"On other nodes, up to {elsewhere}.", 1)
    if queue.selectors:
        page.line(f"It may use nodes with {words.listed(queue.selectors, 'or')}.", 1)
    page.line()
    figures = {
        "used": dict.fromkeys(queue.free, 0) | queue.used,
        "pending": (dict.fromkeys(queue.free, 0) | queue.pending) if queue.pending else None,
        "guarantee": queue.guarantee,
        "sure of, on usable nodes": queue.sure_of,
        "maximum": queue.maximum,
        "free within guarantee": queue.free_guaranteed,
        "free up to maximum": queue.free,
    }
    names = list(dict.fromkeys(name for numbers in figures.values() for name in numbers or ()))
    rows = [[label, *(_cell(numbers, name) for name in names)] for label, numbers in figures.items() if numbers]
    if queue.used_percent:
        percents = (f"{words.number(queue.used_percent[n])}%" if n in queue.used_percent else "-" for n in names)
        rows.append(["used of maximum", *percents])
    if rows:
        page.table(rows, header=["", *names], right=range(1, 1 + len(names)))
    if queue.flavors:
        _flavor_table(page, queue.flavors)
    for title, jobs in (("Waiting jobs:", queue.waiting_jobs), ("Partly waiting jobs:", queue.partly_waiting_jobs)):
        header = ["JOB", "NAME", "USER", "AGE", "PENDING", "REASON"]
        _listing(page, title, header, [_job_row(job) for job in jobs or ()], verbose)
    held = [[user.name, words.shown_resources(user.used)] for user in queue.users or ()]
    _listing(page, "Biggest users:", ["USER", "HOLDS"], held, verbose)
    add_gpu_models(page, queue.gpu_models, "GPUs on its nodes, by model:")
    _histograms(page, "Its nodes", queue.histograms, queue.free)


def _job_row(job: WaitingJob) -> list[str]:
    return [
        job.id,
        job.name or "-",
        job.user or "-",
        "-" if job.age_seconds is None else words.duration(job.age_seconds),
        f"{job.pending_containers:,}",
        (", ".join(job.reasons) or "no request seen") + (" (master only)" if job.master_only else ""),
    ]


def _listing(page: Page, title: str, header: list[str], rows: list[list[str]], verbose: bool) -> None:
    if rows:
        page.heading(title)
        page.table(rows[: None if verbose else _ROWS_SHOWN], header=header)
    if not verbose and len(rows) > _ROWS_SHOWN:
        page.line(f"(and {len(rows) - _ROWS_SHOWN:,} more; -v lists all)", 1)


def _histograms(page: Page, title: str, histograms: Histograms, known: Numbers) -> None:
    for name in _COLUMNS:
        if name in known and histograms[name]:
            page.heading(f"{title} by free {'GPUs' if name == GPU else name}:")
            page.bars(bars(name, histograms[name]))


def _cell(numbers: Numbers | None, name: str) -> str:
    return words.shown_amount(name, numbers[name]) if numbers and name in numbers else "-"


def _request(numbers: Numbers, histograms: Histograms) -> str:
    return words.shown_resources(numbers) if numbers else "none" if histograms[GPU] else "no usable node seen"
