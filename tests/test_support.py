import subprocess

import pytest

from tests.support import shared, wait_for_server


def test_a_server_that_exits_says_why(tmp_path):
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(["sh", "-c", "echo no such user; exit 3"], stdout=log)
    with pytest.raises(RuntimeError, match="sh exited with status 3:\nno such user"):
        wait_for_server(server, tmp_path / "log", lambda: False)


def test_missing_data_skips_only_where_the_whole_folder_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOMFOR_TEST_DATA", str(tmp_path / "data"))
    with pytest.raises(pytest.skip.Exception):
        shared("file")
    (tmp_path / "data").mkdir()
    with pytest.raises(pytest.fail.Exception, match="has no file"):
        shared("file")
