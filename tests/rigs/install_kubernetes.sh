#!/bin/sh
# A Kubernetes control plane, kubectl and Helm, from conda-forge.
set -eu
cd "$(dirname "$0")/../.."
[ -x .rigs/kubernetes/bin/helm ] && exit
echo "Installing a Kubernetes control plane into .rigs ..."
micromamba create --yes --quiet --prefix "$PWD/.rigs/kubernetes" --channel conda-forge \
  kubernetes-server=1.34 kubernetes-client=1.34 etcd kubernetes-helm
