import subprocess

from tests.support import ROOT, require

ACTIONLINT = ROOT / ".rigs" / "actionlint" / "bin" / "actionlint"


def test_actionlint_accepts_the_release_workflow():
    require(ACTIONLINT.exists(), "actionlint: run tests/rigs/install_actionlint.sh")
    result = subprocess.run([ACTIONLINT, ROOT / ".github/workflows/release.yaml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
