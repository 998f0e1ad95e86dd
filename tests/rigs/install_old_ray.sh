#!/bin/sh
# The oldest Ray that roomfor supports, in an environment of its own.
set -eu
cd "$(dirname "$0")/../.."
[ -x .rigs/ray-2.40/bin/ray ] && exit
echo "Installing Ray 2.40 into .rigs ..."
"${PYTHON:-python3}" -m venv .rigs/ray-2.40
.rigs/ray-2.40/bin/pip install --quiet --no-compile ray==2.40.0
