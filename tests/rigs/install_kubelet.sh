#!/bin/bash
# containerd for a real kubelet, and the images that it runs. There is no registry, so each is built here and saved.
set -euo pipefail
cd "$(dirname "$0")/../.."
home=$(realpath -m .rigs/kubelet)
[ "$(id -u)" = 0 ] || { echo "A kubelet needs root."; exit 1; }
sh tests/rigs/system_packages.sh containerd:containerd runc:runc buildah:buildah debootstrap:debootstrap ip:iproute2 \
  /usr/lib/cni/bridge:containernetworking-plugins
mkdir -p "$home"

buildah() { command buildah --root "$home/store" --runroot "$home/run" --storage-driver vfs "$@"; }
# build NAME ARGUMENTS...   pip in the build trusts what this machine trusts.
build() {
  echo "Building the image $1 ..."
  buildah bud --quiet --format docker --isolation chroot --pull-never --volume /etc/ssl/certs:/etc/ssl/certs:ro \
    --tag "rig.local/$1" "${@:2}" >"$home/build.log" 2>&1 || { cat "$home/build.log"; exit 1; }
  rm -f "$home/$1.new"
  buildah push --quiet "rig.local/$1" "docker-archive:$home/$1.new:rig.local/$1:latest"
  mv "$home/$1.new" "$home/$1.tar"
}

if [ ! -f "$home/base.tar" ]; then
  echo "Making a base image from Debian's packages ..."
  rm -rf "$home/base" && mkdir -p "$home/base"
  debootstrap --variant=minbase --include=python3-venv,python-is-python3,wget bookworm "$home/base/root" >"$home/build.log"
  rm -rf "$home"/base/root/{var/cache/apt,var/lib/apt/lists,usr/share/{doc,locale,man},dev/*}
  printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n' >"$home/base/root/etc/pip.conf"
  printf '%s\n' 'FROM scratch' 'COPY root /' 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin' 'CMD ["sleep", "inf"]' >"$home/base/Dockerfile"
  build base "$home/base"
  rm -rf "$home/base"
fi

if [ ! -f "$home/ray.tar" ]; then
  mkdir -p "$home/ray" && cp constraints.txt "$home/ray"
  # KubeRay starts Ray from a login shell, which sets its own PATH.
  printf '%s\n' 'FROM rig.local/base' 'COPY constraints.txt /' \
    'RUN python -m venv /usr/local && pip install --no-cache-dir --constraint /constraints.txt "ray[default]"' >"$home/ray/Dockerfile"
  build ray "$home/ray"
fi

sources=$(git ls-files --cached --others --exclude-standard Dockerfile pyproject.toml constraints.txt src | xargs cat | sha256sum)
if [ "$(cat "$home/sources" 2>/dev/null)" != "$sources" ]; then
  build roomfor --build-arg BASE=rig.local/base .
  echo "$sources" >"$home/sources"
fi
