import subprocess
import sys

import pytest

from tests.support import ROOT, require

RELEASE = "b51ad36"


@pytest.fixture(scope="session")
def released_code(tmp_path_factory):
    """The environment in which `roomfor` is the released one."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE, "src"], capture_output=True)
    require(archive.returncode == 0, f"a clone that has commit {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    env = {"PYTHONPATH": str(folder / "src")}
    where = subprocess.check_output(
        [sys.executable, "-c", "import roomfor; print(roomfor.__file__)"], env=env, text=True
    )
    assert where.startswith(str(folder))
    return env
