#!/usr/bin/env bash
# Installs roomfor as a user would, outside the checkout and with no extras, and runs its main jobs:
# from a wheel on the oldest Python that it supports, and from git on the newest. Then follows docs/aws.md on a
# stand-in for Ray's default head and image, which have conda and Python 3.10.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python_for() {
  for candidate in "python$1" "$work/python$1/bin/python" "${PYENV_ROOT:-$HOME/.pyenv}"/versions/"$1".*/bin/python; do
    "$candidate" -c '' 2>/dev/null && echo "$candidate" && return
  done
  micromamba create --quiet --yes --prefix "$work/python$1" --channel conda-forge "python=$1" >&2
  echo "$work/python$1/bin/python"
}

try() {
  local version=$1 requirement=$2 example=$checkout/examples/cluster.yaml
  "$(python_for "$version")" -m venv "env$version"
  "env$version/bin/pip" install --quiet --no-compile "$requirement"
  local roomfor=$work/env$version/bin/roomfor
  "$roomfor" --version
  "$roomfor" why --file "$example" | grep fragmented >/dev/null
  "$roomfor" plan --file "$example" | grep gpu4 >/dev/null
  { "$roomfor" status --ray 127.0.0.1:1 2>&1 || true; } | grep 'Cannot reach Ray' >/dev/null
  { "$roomfor" status --yarn http://127.0.0.1:1 2>&1 || true; } | grep '^Error: .*127.0.0.1:1' >/dev/null
  { "$roomfor" status --kube 2>&1 || true; } | grep "pip install '.\[kubernetes\]'" >/dev/null
  "env$version/bin/python" - "$roomfor" "$example" <<'PYTHON'
import subprocess, sys, httpx
command = [sys.argv[1], "serve", "--file", sys.argv[2], "--port", "0", "--history-days", "0"]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
        client = httpx.Client(base_url=server.stderr.readline().split()[-1], trust_env=False)
        assert any("fragmented" in client.get("/").text for _ in range(500))
        client.get("/static/style.css").raise_for_status()
    finally:
        server.terminate()
PYTHON
  echo "Python $version: installed and working"
}

try_on_head() {
  local home=$work/head steps
  steps=$(sed -n '/^## Installing on the head/,/^```$/p' "$checkout/docs/aws.md" | sed '1,/^```sh$/d; $d')
  micromamba create --quiet --yes --prefix "$home/anaconda3" --channel conda-forge python=3.10 conda
  git clone --quiet "$checkout" "$home/clone"
  (
    export PIP_CACHE_DIR=${PIP_CACHE_DIR:-$HOME/.cache/pip} PIP_NO_COMPILE=0 PIP_QUIET=1 CONDA_QUIET=1
    export HOME=$home PATH=$home/anaconda3/bin:/usr/bin:/bin
    cd ~/clone
    bash -ec "$steps" >~/steps.log
    cd
    python --version | grep 'Python 3.10' >/dev/null
    [ -z "$(command -v ray)" ]  # roomfor's own Ray must not stand in for the cluster's
    roomfor why --file "$checkout/examples/cluster.yaml" | grep fragmented >/dev/null
    roomfor-env/bin/python -c 'import roomfor.providers.aws.machines, roomfor.providers.ssh.updater'
  )
  echo "A head with Python 3.10: installed and working"
}

"$(python_for 3.11)" -m venv builder
builder/bin/pip wheel --quiet --no-deps --wheel-dir "$work" "$checkout"
try 3.11 "$work"/roomfor-*.whl
try 3.13 "git+file://$checkout"
try_on_head
