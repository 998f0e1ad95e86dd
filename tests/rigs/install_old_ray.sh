#!/bin/sh
# The oldest Ray that roomfor supports, in an environment of its own.
set -eu
cd "$(dirname "$0")/../.."
[ -x .rigs/ray-2.40/bin/ray ] && .rigs/ray-2.40/bin/python -c 'import boto3' 2>/dev/null && exit
echo "Installing Ray 2.40 into .rigs ..."
"${PYTHON:-python3}" -m venv .rigs/ray-2.40
.rigs/ray-2.40/bin/pip install --quiet --no-compile ray==2.40.0 boto3  # boto3 for its `ray up`
