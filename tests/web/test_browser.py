import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import require

pytestmark = pytest.mark.real
expect.set_options(timeout=30_000)

PAGES = [
    "/",
    "/waiting",
    "/waiting?who=llm",
    "/queues",
    "/queues?name=research",
    "/nodes",
    "/scaling",
    "/fit?resources=GPU=4",
]
HOSTILE = "<img src=x onerror=alert(1)>&who=\"'"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 375, "height": 700})
    yield page
    page.close()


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
        page.get_by_role("link", name="Nodes").focus()
        change(f"demands: [{{name: {HOSTILE!r}, resources: {{CPU: 1}}}}]".replace("\\'", "''"))
        expect(page.get_by_role("heading", level=1)).to_have_text("1 request waiting")
        assert page.evaluate("document.activeElement.textContent") == "Nodes"
        page.get_by_role("link", name=HOSTILE).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Why is {HOSTILE} waiting?")
        assert page.locator("main img").count() == 0
        change("nodes: [")
        expect(page.get_by_text("Stale: the cluster was last read")).to_be_visible()
    expect(page.get_by_text("The roomfor server is not answering")).to_be_visible()
