"""The dashboard's pages. Each is a function of the readings and its address."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from roomfor.web.answers import Answers
from roomfor.web.lanes import Lane
from roomfor.web.listing import Address
from roomfor.web.pages.cost import cost_page
from roomfor.web.pages.fit import fit_page
from roomfor.web.pages.jobs import jobs_page
from roomfor.web.pages.nodes import node_page, nodes_page
from roomfor.web.pages.overview import overview_page
from roomfor.web.pages.page import Page
from roomfor.web.pages.queues import queues_page
from roomfor.web.pages.scaling import scaling_page
from roomfor.web.pages.search import search_page
from roomfor.web.pages.waiting import waiting_page
from roomfor.web.readings import Readings
from roomfor.web.rendering import render

Builder = Callable[[Readings, Answers, Address], Page]

_PATIENCE_SECONDS = 2  # with none, an open list would always be a round behind a page that is opened from it

_OF_A_READING: dict[str, Builder] = {
    "/": overview_page,
    "/waiting": waiting_page,
    "/jobs": jobs_page,
    "/queues": queues_page,
    "/nodes": nodes_page,
    "/node": node_page,
    "/scaling": scaling_page,
    "/fit": fit_page,
    "/search": search_page,
}


def framed(readings: Readings, request: Request, page: Page) -> HTMLResponse:
    """The frame is drawn for each request, since the data's age changes between rounds."""
    html = render("frame", page=page, content=Markup(page.content), address=_address(request), readings=readings)
    return HTMLResponse(html, page.status)


def page_routes(readings: Readings) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    def route(build: Builder) -> Callable[[Request], Awaitable[HTMLResponse]]:
        async def respond(request: Request) -> HTMLResponse:
            address = _address(request)
            key = address.path, request.url.query
            if address.path == "/waiting" and address.typed("at"):  # which needs no reading of the cluster
                page = await readings.lanes.run(Lane.PAST, key, lambda: build(readings, readings.or_empty(), address))
            else:
                page = await readings.cached(
                    _lane(address), key, lambda latest: build(readings, latest, address), _PATIENCE_SECONDS
                )
            return framed(readings, request, page)

        return respond

    for path, build in _OF_A_READING.items():
        routes.add_api_route(path, route(build))

    @routes.get("/cost")
    async def cost(request: Request) -> HTMLResponse:
        """It needs no reading, so the bill can be seen while the cluster is down."""
        address = _address(request)
        page = await readings.lanes.run(Lane.PAST, ("/cost", request.url.query), lambda: cost_page(readings, address))
        return framed(readings, request, page)

    return routes


def _address(request: Request) -> Address:
    return Address(request.url.path, dict(request.query_params))


def _lane(address: Address) -> Lane:
    return Lane.WHAT_IF if address.path == "/fit" and address.query else Lane.PRESENT
