"""The JSON routes. Each returns what the command of the same name prints with --json."""

import time
from collections.abc import Callable, Hashable
from dataclasses import fields
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.requests import ClientDisconnect

from roomfor.core.plan.result import Effort
from roomfor.core.reporting.cost import parse_grouping
from roomfor.core.reporting.selection import Selection
from roomfor.documents.json_text import for_terminal
from roomfor.errors import InputError
from roomfor.model.measurement import AgentReport
from roomfor.parsing.slurm_terms import SlurmTerms
from roomfor.parsing.times import parse_time
from roomfor.runtime.agent import ROUTE as AGENT_ROUTE
from roomfor.runtime.past import past_story
from roomfor.sources import snapshot_file
from roomfor.views.answer import Answer, to_plain
from roomfor.views.cost import Cost, cost_answer, cost_csv
from roomfor.views.fit import Fit
from roomfor.views.inquiry import Inquiry, PastWaits, inquire
from roomfor.views.jobs import Jobs, jobs_answer
from roomfor.views.plan.answer import PlanAnswer
from roomfor.views.queues.answer import Queues
from roomfor.views.status.answer import Status
from roomfor.views.story import Step, Story
from roomfor.web.answers import Answers
from roomfor.web.lanes import Lane
from roomfor.web.readings import Readings

MAX_REPORT_BYTES = 256 * 2**10
_JSON = "application/json"
_TYPES = (Status, Inquiry, PastWaits, Story, Cost, Queues, Jobs, Fit, PlanAnswer, AgentReport)
_REFERENCES, SCHEMAS = msgspec.json.schema_components(_TYPES, ref_template="#/components/schemas/{name}")
_FIT_PARAMETERS = {"resources", "count", "selector", "bundle", "strategy", "tolerate", "queue", "priority"}
_FIT_PARAMETERS |= {field.name for field in fields(SlurmTerms)}

Texts = Annotated[list[str], Query(default_factory=list)]


def _described(kind: type) -> dict[str, Any]:
    return {"content": {_JSON: {"schema": _REFERENCES[_TYPES.index(kind)]}}}


def _returns(kind: type) -> dict[int | str, dict[str, Any]]:
    return {200: _described(kind), 400: {"description": "Bad input"}, 503: {"description": "No reading yet"}}


def api_routes(readings: Readings) -> APIRouter:
    routes = APIRouter()

    def marked_if_stale(body: bytes, **marks: object) -> Response:
        if (staleness := readings.staleness()) is not None:
            plain = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
            warnings = [staleness, *msgspec.json.decode(plain.get("warnings", b"[]"))]
            body = msgspec.json.encode({**plain, "warnings": warnings, "stale": True, **marks})
        return Response(for_terminal(body), media_type=_JSON)

    async def answer(lane: Lane, key: Hashable, build: Callable[[Answers], Answer], **if_stale: object) -> Response:
        body = await readings.cached(lane, key, lambda latest: msgspec.json.encode(to_plain(build(latest))))
        return marked_if_stale(body, **if_stale)

    async def from_history(request: Request, plain: Callable[[], dict[str, Any]]) -> Response:
        body = await readings.lanes.run(Lane.PAST, _key(request), lambda: msgspec.json.encode(plain()))
        return Response(for_terminal(body), media_type=_JSON)

    def recorded_story(who: str) -> list[Step]:
        return readings.if_recorded(lambda history: past_story(history, who), [])

    @routes.get("/api/v1/status", responses=_returns(Status))
    async def status() -> Response:
        """What the cluster has, uses and lacks."""
        return await answer(Lane.MONITORING, "status as JSON", Answers.status)

    @routes.get("/api/v1/why", responses=_returns(Inquiry))
    async def why(
        request: Request,
        who: str | None = None,
        at: str | None = None,
        user: str | None = None,
        queue: str | None = None,
    ) -> Response:
        """Why work is waiting, now or at an earlier time."""

        def build(latest: Answers) -> Answer:
            report = latest.about(who)
            recalls = () if at else (readings.past_waits, recorded_story)
            return inquire(report, who, Selection(report.snapshot, user, queue), *recalls)

        if at:
            moment = parse_time(at, time.time())
            return await from_history(request, lambda: to_plain(build(readings.recalled(moment))))
        return await answer(Lane.PRESENT, _key(request), build)

    @routes.get("/api/v1/waits", responses=_returns(PastWaits))
    async def waits(request: Request, who: str) -> Response:
        """When work of this name or id last waited, for how long and why."""
        return await from_history(request, lambda: to_plain(PastWaits(readings.past_waits(who))))

    @routes.get("/api/v1/story", responses=_returns(Story))
    async def story(request: Request, who: str) -> Response:
        """When work of this name or id waited, ran and was interrupted, as the history has it."""
        return await from_history(request, lambda: to_plain(Story(recorded_story(who))))

    @routes.get("/api/v1/queues", responses=_returns(Queues))
    async def queues(name: str | None = None) -> Response:
        """Jobs waiting, containers pending, free resources and histograms, per queue."""
        return await answer(Lane.PRESENT, ("queues as JSON", name), lambda latest: latest.queues(name))

    @routes.get("/api/v1/jobs", responses=_returns(Jobs))
    async def jobs(
        request: Request,
        name: str | None = None,
        user: str | None = None,
        queue: str | None = None,
        state: str | None = None,
        sort: str = "-waiting",
        idle: str | None = None,
    ) -> Response:
        """Running and waiting jobs, with what they hold and what that costs."""

        def build(latest: Answers) -> Answer:
            return jobs_answer(latest.report, Selection(latest.report.snapshot, user, queue), state, name, sort, idle)

        return await answer(Lane.PRESENT, _key(request), build)

    @routes.get("/api/v1/fit", responses=_returns(Fit))
    async def fit(
        request: Request,
        resources: Texts,
        selector: Texts,
        bundle: Texts,
        tolerate: Texts,
        terms: Annotated[SlurmTerms, Depends()],
        count: int = 1,
        strategy: str | None = None,
        queue: str | None = None,
        priority: str | None = None,
    ) -> Response:
        """Whether there is room. Any other parameter is a resource: ?CPU=4&memory=32Gi."""
        pairs = [f"{key}={value}" for key, value in request.query_params.multi_items() if key not in _FIT_PARAMETERS]
        return await answer(
            Lane.WHAT_IF,
            _key(request),
            lambda latest: latest.fit(
                (resources + pairs, count, selector, bundle, strategy, tolerate, terms), queue, priority
            ),
            answer="unknown",
            uncertain=True,
        )

    @routes.get("/api/v1/plan", responses=_returns(PlanAnswer))
    async def plan(effort: Effort = "best") -> Response:
        """What would be launched and removed."""
        return await answer(Lane.WHAT_IF, f"{effort} plan as JSON", lambda latest: latest.plan(effort))

    @routes.get("/api/v1/cost", responses=_returns(Cost))
    async def cost(
        request: Request,
        since: str | None = None,
        until: str | None = None,
        by: str = "job",
        format: Literal["json", "csv"] = "json",
    ) -> Response:
        """What the fleet cost, who held it, and how much stood idle."""
        by = parse_grouping(by)
        if format == "json":
            return await from_history(request, lambda: to_plain(cost_answer(readings.bill(by, since, until), by)))

        def as_csv() -> tuple[str, str]:
            answer = cost_answer(readings.bill(by, since, until), by)
            first, last = (f"{datetime.fromtimestamp(at, UTC):%Y%m%dT%H%MZ}" for at in (answer.since, answer.until))
            return cost_csv(answer), f"cost-by-{by.partition(':')[0]}-{first}-{last}.csv"

        text, name = await readings.lanes.run(Lane.PAST, _key(request), as_csv)
        saved_as = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(text, media_type="text/csv", headers=saved_as)

    @routes.get("/api/v1/snapshot")
    async def snapshot(request: Request, at: str | None = None) -> Response:
        """The snapshot file, now or at an earlier time."""
        if at:
            moment = parse_time(at, time.time())
            return await from_history(request, lambda: snapshot_file.to_plain(readings.history.snapshot_at(moment)))
        # It is never a round behind, so that a command with --server sees what the server has just read.
        latest = readings.latest()
        body = latest.ready("snapshot") or await readings.lanes.run(Lane.MONITORING, "snapshot", latest.snapshot_json)
        return marked_if_stale(body)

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
        return Response(status_code=204 if readings.monitor.measurements.receive(report, time.time()) else 429)

    return routes


def _key(request: Request) -> tuple[str, str]:
    return request.url.path, request.url.query
