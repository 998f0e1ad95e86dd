import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rigs.server import Server
from tests.support import ROOT, require

CLUSTER = ROOT / "examples/cluster.yaml"
ZONE, ZONE_SECONDS = "Asia/Kathmandu", 5 * 3600 + 45 * 60  # the browser's, which has no summer time

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("serve"), "--file", CLUSTER) as running:
        yield running.ready()


@pytest.fixture
def change(tmp_path):
    """Replaces the cluster that `live` serves."""

    def write(text):
        (tmp_path / "next.yaml").write_text(text)
        (tmp_path / "next.yaml").replace(tmp_path / "now.yaml")

    write(CLUSTER.read_text())
    return write


@pytest.fixture
def live(tmp_path, change):
    return Server(tmp_path, "--file", tmp_path / "now.yaml")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 375, "height": 700}, timezone_id=ZONE), []
    page.on("pageerror", faults.append)
    yield page
    page.close()
    assert faults == []
