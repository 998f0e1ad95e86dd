import contextlib
import io
import json
import sys
from unittest import mock

import pytest

from roomfor.providers.ssh import fingerprints
from tests.config.conftest import aws, load

__all__ = ["aws", "load"]


@pytest.fixture(autouse=True)
def hashes_in_this_process(request, monkeypatch):
    """Importing Ray in a new process takes seconds. The tests that start Ray do it as users do."""

    def ask_ray(_, question, path):
        printed = io.StringIO()
        arguments = mock.patch.object(sys, "argv", ["", question, str(path)])
        with arguments, contextlib.redirect_stdout(printed), contextlib.suppress(OSError):
            exec(fingerprints._SCRIPT, {})
        return json.loads(printed.getvalue() or "null")

    if not request.node.get_closest_marker("real"):
        monkeypatch.setattr(fingerprints.Fingerprints, "_ask_ray", ask_ray)
