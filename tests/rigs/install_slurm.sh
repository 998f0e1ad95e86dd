#!/bin/sh
# Two small Debian systems with Slurm and MariaDB, as folders: bookworm has Slurm 22.05, and trixie has 24.11.
set -eu
cd "$(dirname "$0")/../.."
[ "$(id -u)" = 0 ] || { echo "The Slurm tests need root."; exit 1; }
sh tests/rigs/system_packages.sh mmdebstrap:mmdebstrap ip:iproute2
packages=slurmctld,slurmd,slurmdbd,slurmrestd,slurm-client,slurm-wlm-jwt-plugin,munge,mariadb-server
mkdir -p .rigs/slurm
for release in trixie:24.11 bookworm:22.05; do
  home=$PWD/.rigs/slurm/${release#*:}
  [ -d "$home" ] && continue
  echo "Installing Slurm ${release#*:} into .rigs ..."
  # It gets its name only when it is whole, so that an install that was cut short is not taken for one.
  partial=$(mktemp -d "$home.XXXXXX")
  mmdebstrap --quiet --variant=apt --include=$packages --dpkgopt='path-exclude=/usr/share/doc/*' "${release%:*}" "$partial"
  touch "$partial/etc/hosts"
  chmod 755 "$partial"
  mv "$partial" "$home"
done
