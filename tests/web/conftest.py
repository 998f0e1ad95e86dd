import pytest

from tests.rigs.server import Server
from tests.support import ROOT

CLUSTER = ROOT / "examples/cluster.yaml"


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
