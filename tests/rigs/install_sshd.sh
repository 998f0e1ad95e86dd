#!/bin/sh
# OpenSSH and rsync, from conda-forge, for the test of setting up a worker as `ray up` does.
set -eu
cd "$(dirname "$0")/../.."
# Run as root, sshd drops its privileges to this account and this folder, and does not start without them.
if [ "$(id -u)" = 0 ]; then
  mkdir -p /var/empty
  getent passwd sshd >/dev/null ||
    PATH=$PATH:/usr/sbin useradd --system --no-create-home --home-dir /var/empty --shell /usr/sbin/nologin sshd
fi
[ -x .rigs/sshd/bin/rsync ] && exit
echo "Installing sshd and rsync into .rigs ..."
micromamba create --yes --quiet --prefix "$PWD/.rigs/sshd" --channel conda-forge openssh rsync
