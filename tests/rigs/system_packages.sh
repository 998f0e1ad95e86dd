#!/bin/sh
# system_packages.sh PROGRAM:PACKAGE...
# Installs the Debian package of each program that is missing. Without root, it prints the command and fails.
set -eu
missing=
for pair; do
  PATH=$PATH:/usr/sbin command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -z "$missing" ] && exit
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
  echo "Missing:$missing. On Debian or Ubuntu: sudo apt-get install$missing"
  exit 1
fi
echo "Installing with apt-get:$missing ..."
# The lock lets `make --jobs` run this twice at once. RUNLEVEL keeps the packages from starting their servers.
RUNLEVEL=1 DEBIAN_FRONTEND=noninteractive flock /var/lib/dpkg sh -c \
  "apt-get update -qq && apt-get install -y -qq --no-install-recommends $missing >/dev/null"
