#!/bin/sh
# Karpenter with its own fake cloud, and its CRDs, from its Go module.
set -eu
cd "$(dirname "$0")"
exec sh build_controller.sh karpenter sigs.k8s.io/karpenter v1.14.1 /kwok /kwok
