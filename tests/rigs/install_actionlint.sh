#!/bin/sh
# The checker of GitHub workflows, from conda-forge.
set -eu
cd "$(dirname "$0")/../.."
[ -x .rigs/actionlint/bin/actionlint ] && exit
echo "Installing actionlint into .rigs ..."
micromamba create --yes --quiet --prefix "$PWD/.rigs/actionlint" --channel conda-forge actionlint
