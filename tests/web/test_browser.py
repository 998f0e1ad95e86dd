import re
import sqlite3
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from roomfor.core.reporting.metering import DAY, HOUR, Meter
from roomfor.model.snapshot import Snapshot
from roomfor.storage.history_writer import HistoryWriter
from tests.rigs.server import Server
from tests.support import ROOT, snapshot
from tests.web.busy import busy_cluster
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
    for typed, answer in (("CPU=lots", "not an amount"), ("GPU=2 memory=8Gi", "room now for 3 copies")):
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


def test_the_browser_is_asked_for_the_token_and_keeps_using_it(browser, tmp_path, change):
    with Server(tmp_path, "--file", tmp_path / "now.yaml", env={"ROOMFOR_TOKEN": "secret"}) as server:
        server.ready()
        for password, heading in (("wrong", "This dashboard needs its token"), ("secret", "requests waiting")):
            # Playwright gives these only in answer to a prompt.
            page = browser.new_page(http_credentials={"username": "anyone", "password": password})
            page.goto(server.url)
            expect(page.get_by_role("heading", level=1)).to_contain_text(heading)
            if password == "secret":
                change(waiting(("mine", 10)))
                expect(page.get_by_role("heading", level=1)).to_have_text("1 request waiting")
                expect(page.locator("#refused")).to_be_hidden()
            page.close()


def test_an_outage_stays_a_gap_when_it_has_aged_into_hours_and_days(page, live):
    now, meter = time.time(), Meter()
    outages = [(now - 11 * DAY, now - 11 * DAY + 5 * HOUR), (now - 10 * HOUR, now - 9.7 * HOUR)]
    cluster = snapshot("nodes: [{name: w, resources: {GPU: 4}, price: 57}]")
    for at in (now - 12 * DAY, *outages[0], *outages[1], now - 1):
        meter.observe(cluster, at, after_gap=at in dict(outages).values())
    with closing(HistoryWriter(live.history)) as history:
        history.book(meter.periods, meter.lives)
        history.record(now - 1, Snapshot(), {})
    with closing(sqlite3.connect(live.history)) as database:
        query = "SELECT length FROM periods WHERE start <= ? ORDER BY start DESC LIMIT 1"
        assert [database.execute(query, (began,)).fetchone()[0] for began, _ in outages] == [DAY, HOUR]
    page.set_viewport_size({"width": 1280, "height": 900})
    with live:
        for span, (began, ended) in zip(("30d", "24h"), outages, strict=True):
            page.goto(f"{live.ready().url}/cost?since={span}")
            chart = page.locator(".chart").first
            since, until = (float(chart.get_attribute(f"data-{end}")) for end in ("since", "until"))
            width = chart.locator(".plot").bounding_box()["width"]
            for at, words in (((began + ended) / 2, "not observed"), (2 * ended - began, "$57/h")):
                chart.locator(".plot").hover(position={"x": width * (at - since) / (until - since), "y": 30})
                expect(chart.locator(".read-out")).to_contain_text(words)


def test_a_remedys_command_is_copied_whole(page, tmp_path):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    with Server(tmp_path, "--file", ROOT / "examples/slurm") as server:
        page.goto(server.ready().url + "/waiting?job=5")
        page.get_by_role("button", name="Copy").click()
        assert page.evaluate("navigator.clipboard.readText()") == "scontrol update JobId=5 TimeLimit=1:50:00"
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_time_inside_a_sentence_is_in_the_readers_zone_too(page, tmp_path, change):
    change("controls: [{order: pause_launches, until: 4102444800}]")  # midnight, UTC
    with Server(tmp_path, "--file", tmp_path / "now.yaml", env={"TZ": "EST5"}) as server:
        page.goto(server.ready().url)
        expect(page.locator("#banner")).to_have_text("Launches are paused until Jan 1 05:45.")


def test_the_way_back_keeps_the_filter_and_the_place_and_no_word_is_broken(page, tmp_path):
    broken = """[...document.querySelectorAll('tbody a')].filter(
        (link) => !/[\\s-]/.test(link.textContent) && link.getClientRects().length > 1).map((link) => link.textContent)"""
    page.set_viewport_size({"width": 800, "height": 700})
    with Server(tmp_path, "--file", busy_cluster(tmp_path / "busy.json"), "--interval", 30) as server:
        for path, name, value in (("/waiting", "queue", "research"), ("/nodes", "type", "cpu32")):
            page.goto(server.ready().url + path)
            page.locator(f"select[name={name}]").select_option(value)
            with page.expect_navigation():
                page.locator("main form button").click()
            assert page.evaluate(broken) == []
            row = page.locator("#list tbody th a").nth(60)
            row.scroll_into_view_if_needed()
            for go_back in (page.go_back, page.get_by_role("link", name="Back to the list").click):
                with page.expect_navigation():
                    row.click()
                with page.expect_navigation():
                    go_back()
                expect(page.locator(f"select[name={name}]")).to_have_value(value)
                expect(row).to_be_in_viewport()
