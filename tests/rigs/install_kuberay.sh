#!/bin/sh
# KubeRay's operator and its CRDs, from its Go module.
set -eu
cd "$(dirname "$0")"
exec sh build_controller.sh kuberay github.com/ray-project/kuberay/ray-operator v1.5.0 ""
