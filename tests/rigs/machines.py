"""Machines as loopback addresses: one real sshd answers for them all, and gives each a home of its own."""

import getpass
import os
import subprocess

from tests.rigs.ray import NEWEST, QUIET_FLAGS, free_port
from tests.support import ROOT, require, wait_for_server

SSH = ROOT / ".rigs" / "sshd" / "bin"
_SUBNET = "127.0.0.0/28"
_ADDRESSES = [f"127.0.0.{number}" for number in range(4, 15)]  # EC2 keeps the others of the subnet
# Ray asks for a terminal, which sshd in a user namespace cannot give to the tty group.
_NO_TERMINAL = '[ "$1" != -tt ] || shift'


def ray_start(*flags, bin=NEWEST):
    """Never after `ray stop`, as is usual, since that would end every Ray on this machine."""
    quiet = (flag for flag in QUIET_FLAGS if bin == NEWEST or "log-monitor" not in flag)
    command = f"ray start --node-ip-address=$MY_IP {' '.join((*quiet, *flags))}"
    return f"setsid nohup {command} > ~/start.log 2>&1 < /dev/null & wait $!"


class Machines:
    """A session has its own address as MY_IP, and neither Ray's address nor its token. With `aws`, they are a subnet."""

    def __init__(self, ray, aws=None):
        require((SSH / "sshd").exists(), "sshd: run tests/rigs/install_sshd.sh")
        self._folder = folder = ray.folder
        port = free_port()
        session_env = {key: value for key, value in ray.env.items() if key not in ("RAY_AUTH_TOKEN", "RAY_ADDRESS")}
        if aws:
            session_env |= aws.env
            network = aws.ec2.create_vpc(CidrBlock="127.0.0.0/16")["Vpc"]["VpcId"]
            self.subnet = aws.ec2.create_subnet(VpcId=network, CidrBlock=_SUBNET)["Subnet"]["SubnetId"]
        self.auth = {"ssh_user": getpass.getuser(), "ssh_private_key": str(folder / "key")}
        subprocess.run([SSH / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)

        (tools := folder / "tools").mkdir()
        # ssh takes ~ for the account's home, whatever HOME says, and so would miss the key that `ray up` leaves there.
        (tools / "ssh").write_text(
            f'#!/bin/sh\n{_NO_TERMINAL if os.geteuid() else ""}\nexec {SSH / "ssh"} -p {port} -i {folder}/key "$@"\n'
        )
        (tools / "ssh").chmod(0o755)
        self.path = os.pathsep.join([str(tools), str(SSH), session_env["PATH"]])  # its `ssh` dials that port

        for address in _ADDRESSES:
            self.home(address).mkdir()
            (self.home(address) / ".bashrc").write_text(f"export PATH={self.path}; cd\n")
            (self.home(address) / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray probes for cloud metadata
        variables = " ".join(f"{key}={value}" for key, value in (session_env | {"PATH": self.path}).items())
        (folder / "session").write_text(
            f"set -- $SSH_CONNECTION; cd {folder}/$3\n"
            f'exec env {variables} HOME={folder}/$3 MY_IP=$3 sh -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        (folder / "sshd_config").write_text(
            f"Port {port}\n"
            + "".join(f"ListenAddress {address}\n" for address in _ADDRESSES)
            + f"HostKey {folder}/key\nAuthorizedKeysFile {folder}/key.pub\n"
            f"StrictModes no\nPidFile none\nForceCommand sh {folder}/session\n"
        )
        with (folder / "sshd.log").open("w") as log:
            sshd = ray.spawn([SSH / "sshd", "-D", "-e", "-f", folder / "sshd_config"], stderr=log)
        wait_for_server(sshd, folder / "sshd.log", lambda: "refused" not in self._log_in())
        require(not self._log_in(), f"an account that may log in over SSH: {self._log_in()}")

    def _log_in(self):
        """What went wrong, if anything."""
        options = [
            "-oBatchMode=yes",
            "-oStrictHostKeyChecking=no",
            "-oUserKnownHostsFile=/dev/null",
            "-oLogLevel=ERROR",
        ]
        tried = subprocess.run(
            [self._folder / "tools/ssh", *options, _ADDRESSES[0], "true"], capture_output=True, text=True
        )
        return (tried.stderr + tried.stdout).strip() if tried.returncode else ""

    def home(self, address):
        return self._folder / address
