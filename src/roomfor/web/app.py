"""The HTTP application: pages, API, metrics and probes. No route changes the cluster."""

from importlib.metadata import version
from pathlib import Path

import msgspec
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from roomfor.documents.json_text import for_terminal
from roomfor.errors import InputError, RoomforError
from roomfor.web.api import SCHEMAS, api_routes
from roomfor.web.lanes import BusyError
from roomfor.web.metrics import exposition
from roomfor.web.pages import framed, page_routes
from roomfor.web.pages.page import Page
from roomfor.web.readings import Readings
from roomfor.web.rendering import notice

LONGEST_PARAMETER = 2000  # characters
_TITLES = {400: "That did not work", 404: "There is no such page", 503: "Nothing to show yet"}


def create_app(readings: Readings) -> FastAPI:
    """For readers who have been let in."""
    # FastAPI's own documentation pages load scripts from a CDN.
    app = FastAPI(
        title="roomfor",
        version=version("roomfor"),
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(_refuse_long_parameters)],
    )
    app.include_router(api_routes(readings))
    app.include_router(page_routes(readings))
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    @app.get("/healthz", response_class=PlainTextResponse)
    async def healthz() -> str:
        """The server is up. A cluster's outage is no reason to restart it."""
        return "ok\n"

    @app.get("/readyz", response_class=PlainTextResponse)
    async def readyz() -> Response:
        """It has a fresh reading of the cluster."""
        return PlainTextResponse("ok\n") if readings.is_fresh() else PlainTextResponse("no fresh reading\n", 503)

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus."""
        if not readings.shows_metrics:
            raise HTTPException(403, "The metrics cover every namespace, so they need the server's own token")
        return Response(await exposition(readings), media_type=CONTENT_TYPE_LATEST)

    async def refuse(request: Request, error: Exception) -> Response:
        match error:
            case HTTPException():
                status, message = error.status_code, f"{error.detail}."
            case RequestValidationError():
                status, message = 400, " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
            case _:
                status, message = 400 if isinstance(error, InputError) else 503, str(error)
        if request.url.path.startswith("/api/"):
            return Response(
                for_terminal(msgspec.json.encode({"error": message})), status, media_type="application/json"
            )
        title = "The server is busy" if isinstance(error, BusyError) else _TITLES.get(status, _TITLES[400])
        is_recorded = status == 503 and readings.keeps_history and readings.monitor.latest.report is None
        return framed(readings, request, Page(title, notice(title, message, offers_history=is_recorded), status))

    for kind in (RoomforError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refuse)
    app.openapi().setdefault("components", {}).setdefault("schemas", {}).update(SCHEMAS)
    return app


async def _refuse_long_parameters(request: Request) -> None:
    for name, value in request.query_params.multi_items():
        if len(name) + len(value) > LONGEST_PARAMETER:
            raise InputError(f"The parameter {name:.40} is over the limit of {LONGEST_PARAMETER:,} characters.")
