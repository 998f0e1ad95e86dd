#!/bin/sh
# build_controller.sh NAME MODULE VERSION COMMAND_PATH [MANIFESTS_PATH]
# Leaves the program in .rigs/NAME/bin, and the module's manifests in .rigs/NAME/config.
set -eu
cd "$(dirname "$0")/../.."
home=$PWD/.rigs/$1
[ -d "$home/config" ] && exit
echo "Compiling $1 into .rigs, which takes minutes ..."
# Kueue needs Go 1.25, which is newer than Debian's.
if ! { echo go1.25; go env GOVERSION 2>/dev/null || echo go0; } | sort --version-sort --check=quiet; then
  [ -x .rigs/go/bin/go ] || micromamba create --yes --quiet --prefix "$PWD/.rigs/go" --channel conda-forge 'go-nocgo>=1.25'
  PATH=$PWD/.rigs/go/bin:$PATH
fi
# Without optimisation or debugging data it compiles in much less time.
GOBIN=$home/bin CGO_ENABLED=0 go install -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' "$2$4@$3"
cp -RL "$(go env GOMODCACHE)/$2@$3${5:-/config}" "$home/config"
chmod -R u+w "$home/config"
