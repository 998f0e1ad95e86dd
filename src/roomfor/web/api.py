"""The JSON routes. Each returns what the command of the same name prints with --json."""

import time
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Request, Response
from starlette.requests import ClientDisconnect

from roomfor.core.plan.result import Effort
from roomfor.errors import InputError
from roomfor.model.measurement import AgentReport
from roomfor.parsing.times import parse_time
from roomfor.runtime.agent import ROUTE as AGENT_ROUTE
from roomfor.sources import snapshot_file
from roomfor.views.answer import Answer, to_plain
from roomfor.views.fit import Fit
from roomfor.views.plan.answer import PlanAnswer
from roomfor.views.queues.answer import Queues
from roomfor.views.status.answer import Status
from roomfor.views.why.answer import Why
from roomfor.web.answers import Answers
from roomfor.web.board import Board

MAX_REPORT_BYTES = 256 * 2**10
_JSON = "application/json"
_TYPES = (Status, Why, Queues, Fit, PlanAnswer, AgentReport)
_REFERENCES, SCHEMAS = msgspec.json.schema_components(_TYPES, ref_template="#/components/schemas/{name}")
_FIT_PARAMETERS = {"resources", "count", "selector", "bundle", "strategy", "tolerate", "queue"}

Texts = Annotated[list[str], Query(default_factory=list)]


def _described(kind: type) -> dict[str, Any]:
    return {"content": {_JSON: {"schema": _REFERENCES[_TYPES.index(kind)]}}}


def _returns(kind: type) -> dict[int | str, dict[str, Any]]:
    return {200: _described(kind), 400: {"description": "Bad input"}, 503: {"description": "No reading yet"}}


def api_routes(board: Board) -> APIRouter:
    routes = APIRouter()

    async def reply(request: Request, answer: Callable[[Answers], Answer]) -> Response:
        body = await board.cached(str(request.url), lambda latest: msgspec.json.encode(to_plain(answer(latest))))
        if (staleness := board.staleness()) is None:
            return Response(body, media_type=_JSON)
        plain = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
        warnings = [staleness, *msgspec.json.decode(plain.get("warnings", b"[]"))]
        return Response(msgspec.json.encode({**plain, "warnings": warnings, "stale": True}), media_type=_JSON)

    @routes.get("/api/v1/status", responses=_returns(Status))
    async def status(request: Request) -> Response:
        """What the cluster has, uses and lacks."""
        return await reply(request, Answers.status)

    @routes.get("/api/v1/why", responses=_returns(Why))
    async def why(request: Request, who: str | None = None, at: str | None = None) -> Response:
        """Why work is waiting, now or at an earlier time."""
        return await reply(request, lambda latest: (board.recalled(at) if at else latest).why(who))

    @routes.get("/api/v1/queues", responses=_returns(Queues))
    async def queues(request: Request, name: str | None = None) -> Response:
        """Jobs waiting, containers pending, free resources and histograms, per queue."""
        return await reply(request, lambda latest: latest.queues(name))

    @routes.get("/api/v1/fit", responses=_returns(Fit))
    async def fit(
        request: Request,
        resources: Texts,
        selector: Texts,
        bundle: Texts,
        tolerate: Texts,
        count: int = 1,
        strategy: str | None = None,
        queue: str | None = None,
    ) -> Response:
        """Whether there is room. Any other parameter is a resource: ?CPU=4&memory=32Gi."""
        pairs = [f"{key}={value}" for key, value in request.query_params.multi_items() if key not in _FIT_PARAMETERS]
        return await reply(
            request, lambda latest: latest.fit(resources + pairs, count, selector, bundle, strategy, tolerate, queue)
        )

    @routes.get("/api/v1/plan", responses=_returns(PlanAnswer))
    async def plan(request: Request, effort: Effort = "best") -> Response:
        """What would be launched and removed."""
        return await reply(request, lambda latest: latest.plan(effort))

    @routes.get("/api/v1/snapshot")
    def snapshot(at: str | None = None) -> Response:
        """The snapshot file, now or at an earlier time."""
        if at:
            plain = snapshot_file.to_plain(board.history.snapshot_at(parse_time(at, time.time())))
        else:
            latest, staleness = board.latest(), board.staleness()
            plain = latest.once("snapshot", lambda: snapshot_file.to_plain(latest.report.snapshot))
            plain = plain | {"warnings": [staleness, *plain.get("warnings", ())]} if staleness else plain
        return Response(msgspec.json.encode(plain), media_type=_JSON)

    @routes.post(AGENT_ROUTE, status_code=204, openapi_extra={"requestBody": _described(AgentReport)})
    async def agent_report(request: Request) -> Response:
        """An agent's measurements. They are shown, and never affect scaling."""
        body = b""
        try:
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_REPORT_BYTES:
                    raise InputError(f"A report may be at most {MAX_REPORT_BYTES // 2**10} KiB.")
            report = msgspec.json.decode(body, type=AgentReport)
        except ClientDisconnect:
            return Response(status_code=400)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"That is not an agent's report: {error}.") from error
        return Response(status_code=204 if board.monitor.measurements.receive(report, time.time()) else 429)

    return routes
