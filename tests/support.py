"""What tests share: building snapshots, running the command, waiting."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from roomfor.documents import Document
from roomfor.sources import snapshot_file

ROOT = Path(__file__).parent.parent
ROOMFOR = str(Path(sys.executable).with_name("roomfor"))


def snapshot(text):
    """From the YAML that a user would type."""
    return snapshot_file.read(Document("test", text.encode()))


def roomfor(*arguments, stdin=None, env=None, timeout=120):
    command = [ROOMFOR, *map(str, arguments)]
    environment = os.environ | (env or {})
    return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=timeout)


def roomfor_json(*arguments, **options):
    result = roomfor(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def require(present, what):
    """A missing server skips the test, except in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def shared(path):
    """Other people's data, which lives beside the checkout and is never committed."""
    folder = Path(os.environ.get("ROOMFOR_TEST_DATA", ROOT.parent / "shared"))
    if not folder.is_dir():
        pytest.skip(f"needs third-party data in {folder}")
    if not (folder / path).exists():
        pytest.fail(f"{folder} has no {path}")
    return folder / path


def eventually(check, seconds=90):
    """The first true result of `check`, which may also fail an assertion until then."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def wait_for_server(process, log, ready, seconds=180):
    """Like `eventually(ready)`, but a server that has exited fails at once. Either failure shows the end of its log."""

    def failure(what):
        return RuntimeError(f"{Path(process.args[0]).name} {what}:\n{log.read_text(errors='replace')[-3000:]}")

    def check():
        if process.poll() is not None:
            raise failure(f"exited with status {process.returncode}")
        return ready()

    try:
        return eventually(check, seconds)
    except AssertionError as error:
        raise failure(f"was not ready after {seconds} s") from error
