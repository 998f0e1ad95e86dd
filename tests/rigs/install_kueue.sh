#!/bin/sh
# Kueue's controller, its CRDs and its webhooks, from its Go module.
set -eu
cd "$(dirname "$0")"
exec sh build_controller.sh kueue sigs.k8s.io/kueue v0.17.0 /cmd/kueue
