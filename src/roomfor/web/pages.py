"""The dashboard's pages."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from roomfor.errors import InputError
from roomfor.model.work import Strategy
from roomfor.views import histograms, words
from roomfor.views.fit import Fit, fit_headline
from roomfor.views.machine.measured import measured_text
from roomfor.views.plan.text import purposes
from roomfor.views.status.text import fraction
from roomfor.views.why.text import exclusion, reason_colour
from roomfor.web import figures, recorder
from roomfor.web.answers import Answers
from roomfor.web.board import Board

ROWS = 100
_SPANS = {"1h": 3600, "24h": 86400, "7d": 7 * 86400}


def _link(path: str, **query: object) -> str:
    given = urlencode({key: value for key, value in query.items() if value})
    return f"{path}?{given}" if given else path


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "resources": lambda numbers: words.shown_resources({name: n for name, n in numbers.items() if n}),
    "amount": lambda number, resource: words.shown_amount(resource, number),
    "duration": words.duration,
    "price": words.price,
    "counted": words.counted,
    "number": words.number,
    "clock": lambda at: time.strftime("%b %d %H:%M:%S", time.localtime(at)),
    "exclusion": exclusion,
    "colour": reason_colour,
    "purposes": purposes,
    "measured": measured_text,
    "sentence": lambda text: text[:1].upper() + text[1:],
}
_templates.globals |= {
    "ROWS": ROWS,
    "bars": histograms.bars,
    "fraction": fraction,
    "link": _link,
}


def framed(board: Board, request: Request, title: str, content: str, status: int = 200) -> HTMLResponse:
    """The frame is drawn for each request, since the data's age changes between rounds."""
    frame = _templates.get_template("frame.html")
    html = frame.render(
        title=title, content=Markup(content), path=request.url.path, board=board, live="at" not in request.query_params
    )
    return HTMLResponse(html, status)


def notice(board: Board, request: Request, title: str, message: str, status: int) -> HTMLResponse:
    return framed(
        board, request, title, _templates.get_template("notice.html").render(title=title, message=message), status
    )


def page_routes(board: Board) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    async def page(
        request: Request, name: str, title: str, context: Callable[[Answers], dict[str, Any]]
    ) -> HTMLResponse:
        template = _templates.get_template(f"{name}.html")
        return framed(
            board, request, title, await board.cached(str(request.url), lambda latest: template.render(context(latest)))
        )

    def charts(span: str, *series: tuple[str, str, float | None]) -> dict[str, Any]:
        seconds = _SPANS.get(span, _SPANS["1h"])
        lines = [(title, figures.line(board.series(name, seconds, figures.POINTS), top)) for title, name, top in series]
        return {"charts": lines, "span": span, "spans": _SPANS}

    @routes.get("/")
    async def overview(request: Request, span: str = "1h") -> HTMLResponse:
        def context(latest: Answers) -> dict[str, Any]:
            status = latest.status()
            resource = figures.map_resource(status.nodes)
            history = charts(
                span,
                ("Requests waiting", recorder.WAITING, None),
                (f"{resource} in use, %", recorder.used(resource), 100),
            )
            return {"status": status, "why": latest.why(), "cost": board.fleet_price(latest), **history}

        return await page(request, "overview", "Overview", context)

    @routes.get("/waiting")
    async def waiting(request: Request, who: str = "", at: str = "", start: int = 0) -> HTMLResponse:
        def context(latest: Answers) -> dict[str, Any]:
            return {
                "why": (board.recalled(at) if at else latest).why(who or None),
                "who": who,
                "at": at,
                "start": max(start, 0),
            }

        return await page(request, "waiting", who or "Waiting work", context)

    @routes.get("/queues")
    async def queues(request: Request, name: str = "", span: str = "1h") -> HTMLResponse:
        if not name:
            return await page(request, "queues", "Queues", lambda latest: {"answer": latest.queues()})

        def context(latest: Answers) -> dict[str, Any]:
            (queue,) = latest.queues(name).queues
            jobs, containers = recorder.queue_series(queue.name)
            history = charts(span, ("Jobs waiting", jobs, None), ("Containers pending", containers, None))
            return {"queue": queue, "usage": latest.status().usage, **history}

        return await page(request, "queue", name, context)

    @routes.get("/nodes")
    async def nodes(request: Request, resource: str = "", name: str = "", start: int = 0) -> HTMLResponse:
        def context(latest: Answers) -> dict[str, Any]:
            status = latest.status()
            shown = resource or figures.map_resource(status.nodes)
            return {
                "status": status,
                "resource": shown,
                "tiles": latest.once(("map", shown), lambda: figures.node_map(status.nodes, shown)),
                "nodes": [node for node in status.nodes if name.lower() in f"{node.name} {node.type}".lower()],
                "stays": {each.name: each.message for each in latest.plan().kept}
                | dict.fromkeys(latest.plan().remove, "it does not: it is due to be removed"),
                "name": name,
                "start": max(start, 0),
            }

        return await page(request, "nodes", "Nodes", context)

    @routes.get("/scaling")
    async def scaling(request: Request) -> HTMLResponse:
        def context(latest: Answers) -> dict[str, Any]:
            answers = {"status": latest.status(), "plan": latest.plan(), "snapshot": latest.report.snapshot}
            return answers | {"events": board.events(ROWS), "cost": board.fleet_price(latest)}

        return await page(request, "scaling", "Scaling", context)

    @routes.get("/fit")
    async def fit(request: Request) -> HTMLResponse:
        form = {
            key: request.query_params.get(key, "").strip()
            for key in ("resources", "count", "selector", "strategy", "queue")
        }

        def context(latest: Answers) -> dict[str, Any]:
            answer, error = None, None
            try:
                answer = _asked(latest, form) if request.query_params else None
            except InputError as refusal:
                error = str(refusal)
            names = [queue.name for queue in latest.report.snapshot.queues]
            headline = fit_headline(answer) if answer else None
            return {
                "form": form,
                "fit": answer,
                "headline": headline,
                "error": error,
                "queues": names,
                "strategies": Strategy,
            }

        return await page(request, "fit", "Is there room?", context)

    return routes


def _asked(latest: Answers, form: dict[str, str]) -> Fit:
    if not (count := form["count"] or "1").isdecimal() or len(count) > 10:
        raise InputError(f"Copies is '{count}', but must be a whole number.")
    resources, selectors = ([form[key]] if form[key] else [] for key in ("resources", "selector"))
    return latest.fit(resources, int(count), selectors, (), form["strategy"] or None, (), form["queue"] or None)
