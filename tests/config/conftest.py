import pytest

from roomfor import config
from tests.rigs.aws import Aws


@pytest.fixture
def aws(tmp_path, monkeypatch):
    with Aws(tmp_path) as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (path := tmp_path / "cluster.yaml").write_text(text)
        return config.load(path)

    return from_text
