import subprocess
import sys
from functools import cache

import pytest

from tests.support import ROOT, require


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Runs Python code with the roomfor of a release, so that what it stores is the real thing."""

    @cache
    def source_of(commit):
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "src"], capture_output=True)
        require(archive.returncode == 0, f"a clone that has commit {commit}")
        folder = tmp_path_factory.mktemp(commit)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        return folder / "src"

    def run(commit, code):
        source = str(source_of(commit))
        first = f"import sys; sys.path.insert(0, {source!r}); import roomfor; assert {source!r} in roomfor.__file__\n"
        subprocess.run([sys.executable, "-c", first + code], check=True)

    return run
