#!/bin/sh
# Prometheus and promtool.
exec sh "$(dirname "$0")/system_packages.sh" prometheus:prometheus
