#!/bin/sh
# The oldest Ray that roomfor supports, in an environment of its own.
set -eu
cd "$(dirname "$0")/../.."
[ -x .rigs/old-ray/bin/ray ] && exit
"${PYTHON:-python3}" -m venv .rigs/old-ray
.rigs/old-ray/bin/pip install --quiet --no-compile ray==2.52.1
