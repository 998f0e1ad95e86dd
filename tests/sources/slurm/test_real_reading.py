"""The `roomfor` command as an ordinary user of a real Slurm runs it."""

import json
import os
import subprocess

import pytest

from tests.rigs.slurm import REST_URL, VERSIONS, Machine, is_installed, running_slurm
from tests.support import ROOMFOR, eventually, require

pytestmark = [pytest.mark.real, pytest.mark.suite("slurm"), pytest.mark.timeout(600)]

MACHINES = [Machine("gpu1", 16, 64000, 8), Machine("gpu2", 16, 64000, 8)]
PARTITION = "PartitionName=gpu Nodes=gpu[1-2] Default=YES MaxTime=8:00:00"


@pytest.fixture(scope="module", params=VERSIONS)
def slurm(request, tmp_path_factory):
    """Job 4 fits the 4 idle GPUs, but they are kept for job 3. The tests run in order, and the last ones break it."""
    require(is_installed(request.param), f"root, and Slurm {request.param} from tests/rigs/install_slurm.sh")
    with running_slurm(tmp_path_factory.mktemp("slurm"), request.param, MACHINES, PARTITION) as slurm:
        slurm.shell("root", "sacctmgr -i add account team; sacctmgr -i add user ann,bob Account=team")
        for gpus in (8, 4):
            job = eventually(lambda gpus=gpus: slurm.submit("bob", f"--gres=gpu:{gpus} -t 120"))
            eventually(lambda job=job: slurm.states()[job] == ["RUNNING"])
        slurm.submit("bob", "-J big -N 2 --gres=gpu:8 -t 240")
        slurm.submit("ann", "-J sweep --gres=gpu:2 -t 240")
        eventually(lambda: slurm.shell("ann", "squeue -h -n big,sweep -o %Y").count("gpu") == 2)  # both are planned
        yield slurm


def as_ann(slurm, *arguments, token=None):
    own = {"PATH": f"{slurm.commands_of('ann')}:{os.environ['PATH']}", "LOGNAME": "ann", "SLURM_JWT": token or ""}
    own |= {"RAY_ADDRESS": "", "RAY_TMPDIR": str(slurm.folder), "SLURM_TIME_FORMAT": "relative"}
    command = slurm.on_its_network([ROOMFOR, *arguments, "--json"])
    return subprocess.run(command, env=os.environ | own, capture_output=True, text=True, timeout=180)


def answer(slurm, *arguments, token=None):
    done = as_ann(slurm, *arguments, token=token)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def token_of_ann(slurm):
    return slurm.shell("ann", "scontrol token").strip().partition("=")[2]


def test_the_commands_and_slurmrestd_give_one_answer(slurm):
    for source in ([], ["--slurm-url", REST_URL]):
        (sweep,) = answer(slurm, "why", "sweep", *source, token=token_of_ann(slurm))["waiting"]
        assert sweep["reason"] == "queued" and " TimeLimit=1:" in sweep["remedy_records"][0]["command"]
        fit = answer(slurm, "fit", "GPU=2", "memory=1Gi", "--time", "60", *source, token=token_of_ann(slurm))
        assert (fit["answer"], fit["fits_now"]) == ("yes", 2)


def test_a_token_that_is_not_good_is_an_error(slurm):
    done = as_ann(slurm, "status", "--slurm-url", REST_URL, token=token_of_ann(slurm)[:-4] + "AAAA")
    assert done.returncode == 1 and "token" in done.stderr


def test_private_data_is_told(slurm):
    with (slurm.folder / "etc/slurm/slurm.conf").open("a") as settings:
        settings.write("PrivateData=jobs\n")
    slurm.shell("root", "scontrol reconfigure")
    eventually(lambda: slurm.shell("ann", "squeue -h -o %j", check=False).split() == ["sweep"])
    for source in (["--slurm"], ["--slurm-url", REST_URL]):
        why = answer(slurm, "why", *source, token=token_of_ann(slurm))
        assert "PrivateData" in why["warnings"][0]
        assert [(entry["reason"], entry["remedies"]) for entry in why["waiting"]] == [("unknown", [])]


def test_a_controller_that_is_down_is_an_error(slurm):
    token = token_of_ann(slurm)
    slurm.shell("root", "scontrol shutdown slurmctld")
    eventually(lambda: "DOWN" in slurm.shell("root", "scontrol ping", check=False))
    for source in (["--slurm"], ["--slurm-url", REST_URL]):
        done = as_ann(slurm, "status", *source, token=token)
        assert done.returncode == 1 and "controller" in json.loads(done.stdout)["error"]
