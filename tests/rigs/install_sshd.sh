#!/bin/sh
# OpenSSH and rsync, from conda-forge, for the test of setting up a worker as `ray up` does.
set -eu
cd "$(dirname "$0")/../.."
[ "$(id -u)" != 0 ] || mkdir -p /var/empty  # run as root, this sshd drops its privileges there
[ -x .rigs/sshd/bin/rsync ] && exit
micromamba create --yes --quiet --prefix "$PWD/.rigs/sshd" --channel conda-forge openssh rsync
