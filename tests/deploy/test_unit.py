import shutil
import subprocess

from tests.support import ROOMFOR, ROOT, require


def test_systemd_accepts_the_unit(tmp_path):
    require(shutil.which("systemd-analyze"), "systemd-analyze")
    unit = tmp_path / "roomfor.service"
    unit.write_text((ROOT / "deploy" / unit.name).read_text().replace("/opt/roomfor/bin/roomfor", ROOMFOR))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and unit.name not in result.stderr, result.stderr
