import re
import time

import pytest
from playwright.sync_api import expect

from roomfor.model.snapshot import Snapshot
from roomfor.storage.history_writer import HistoryWriter
from tests.rigs.server import Server
from tests.web.conftest import CLUSTER, ZONE_SECONDS

pytestmark = pytest.mark.real

PAGES = [
    "/",
    "/waiting",
    "/waiting?who=llm",
    "/queues",
    "/queues?name=research",
    "/jobs",
    "/nodes",
    "/node?name=w1",
    "/cost",
    "/search?q=e",
    "/scaling",
    "/fit?resources=GPU=4",
]
HOSTILE = "<img src=x onerror=alert(1)>&who=\"'"


def test_every_page_fits_a_phone_loads_only_from_the_server_and_logs_no_error(page, server):
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith(server.url) or trouble.append(request.url))
    for path in PAGES:
        assert page.goto(server.url + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    assert trouble == []


def test_dark_follows_the_system(page, server):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.goto(server.url)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_a_stuck_user_reaches_the_remedy_and_asks_for_room_by_keyboard(page, server):
    page.goto(server.url)
    while page.evaluate("document.activeElement.textContent") != "train":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Stop actor Embedder (job embed, user search-team in search) on w1.")).to_be_visible()
    page.get_by_role("link", name="Is there room?").press("Enter")
    for typed, answer in (("GPU=lots", "not an amount"), ("GPU=2 memory=8Gi", "room now for 3 copies")):
        page.get_by_label("Resources of one copy").fill(typed)
        page.keyboard.press("Enter")
        expect(page.get_by_text(answer)).to_be_visible()


def test_the_page_follows_the_cluster_keeps_names_as_text_and_says_when_it_is_stale(page, live, change):
    with live:
        page.goto(live.ready().url)
        page.get_by_role("link", name="Nodes", exact=True).focus()
        change(f"demands: [{{name: {HOSTILE!r}, resources: {{CPU: 1}}}}]".replace("\\'", "''"))
        expect(page.get_by_role("heading", level=1)).to_have_text("1 request waiting")
        assert page.evaluate("document.activeElement.textContent") == "Nodes"
        page.get_by_role("link", name=HOSTILE).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Why is {HOSTILE} waiting?")
        assert page.locator("main img").count() == 0
        change("nodes: [")
        expect(page.get_by_text("Stale: the cluster was last read")).to_be_visible()
    expect(page.get_by_text("The roomfor server is not answering")).to_be_visible()


def waiting(*names_and_ages):
    demands = ", ".join(
        f"{{name: {name}, resources: {{GPU: 1}}, waiting_seconds: {age}}}" for name, age in names_and_ages
    )
    return f"nodes: [{{name: w, resources: {{CPU: 1}}}}]\ndemands: [{demands}]"


def test_a_refresh_keeps_the_focus_on_its_link_and_goes_on_while_one_types(page, live, change):
    change(waiting(("mine", 10), ("other", 5)))
    with live:
        page.goto(live.ready().url + "/waiting")
        page.get_by_role("button", name="Explain").click()
        expect(page).to_have_url(re.compile("at=($|&)"))
        page.get_by_role("link", name="mine").focus()
        change(waiting(("older", 30), ("other", 20), ("mine", 10)))
        expect(page.locator("tbody th a")).to_have_text(["older", "other", "mine"])
        expect(page.get_by_role("link", name="mine")).to_be_focused()

        field = page.get_by_label("Name or id")
        field.press_sequentially("half ty")
        change(waiting(("newcomer", 1)) + "\nwarnings: [A banner appears.]")
        expect(page.locator("tbody th a")).to_have_text(["newcomer"])
        page.keyboard.type("ped")
        expect(field).to_have_value("half typed")
    expect(page.get_by_text("The roomfor server is not answering")).to_be_visible()
    expect(page.locator("#age")).to_have_text(re.compile(r"Read ([5-9]|\d\d+) s ago"))


def test_a_long_name_leaves_the_figures_on_the_screen(page, live, change):
    name = "x" * 200
    change(f"""
nodes: [{{name: n{name}, type: t{name}, resources: {{GPU: 2}}, available: {{GPU: 1}}, price: 1}}]
jobs: [{{id: j, name: j{name}, user: u{name}, queue: q{name}}}]
holders: [{{name: h{name}, node: n{name}, job: j, queue: q{name}, resources: {{GPU: 1}}}}]
demands: [{{name: d{name}, job: j, queue: q{name}, resources: {{GPU: 2}}}}]
""")
    overflowing = "[document.documentElement, ...document.querySelectorAll('.scroll')].some((each) => each.scrollWidth > each.clientWidth)"
    with live:
        live.ready()
        for path in (
            "/",
            "/waiting?job=j",
            "/jobs",
            "/queues",
            f"/queues?name=q{name}",
            "/nodes",
            f"/node?name=n{name}",
            "/search?q=x",
            "/cost",
        ):
            assert page.goto(live.url + path).ok
            for width in (375, 1280):
                page.set_viewport_size({"width": width, "height": 700})
                assert not page.evaluate(overflowing), (path[:20], width)


def test_a_chart_has_axes_in_the_readers_zone_values_under_the_pointer_and_gaps(page, live):
    now, history = time.time(), HistoryWriter(live.history)
    for minutes in (*range(58, 40, -2), *range(20, 0, -2)):
        history.record(now - 60 * minutes, Snapshot(), {"waiting": 7})
    history.close()
    with live:
        page.goto(live.ready().url)
        chart = page.locator(".chart").first
        expect(chart.locator(".values span")).to_have_text(["20", "10", "0"])
        ticks = set(chart.locator(".tick").all_inner_texts())
        quarters = range(int(now - 3600) // 900 * 900, int(now) + 900, 900)
        there = {time.strftime("%H:%M", time.gmtime(at + ZONE_SECONDS)) for at in quarters}
        assert ticks and all(tick in there or ":" not in tick for tick in ticks)
        width = chart.locator(".plot").bounding_box()["width"]
        for share, words in ((0.1, re.compile(r"\s7$")), (0.5, "not observed")):
            chart.locator(".plot").hover(position={"x": share * width, "y": 30})
            expect(chart.locator(".read-out")).to_contain_text(words)

        page.goto(live.url + "/waiting")
        page.get_by_label("At an earlier time").fill(time.strftime("%H:%M", time.gmtime(now - 300 + ZONE_SECONDS)))
        page.keyboard.press("Enter")
        expect(page.get_by_text("Nothing was waiting")).to_be_visible()


def test_a_page_whose_token_is_lost_says_so_and_not_that_the_server_is_down(page, tmp_path):
    with Server(tmp_path, "--file", CLUSTER) as first:
        page.goto(first.ready().url)
    with Server(tmp_path, "--file", CLUSTER, port=first.port, env={"ROOMFOR_TOKEN": "new"}):
        expect(page.locator("#refused")).to_be_visible()
        expect(page.locator("#offline")).to_be_hidden()
