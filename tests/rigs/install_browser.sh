#!/bin/sh
# Chromium, which Playwright drives.
command -v chromium-browser >/dev/null || exec sh "$(dirname "$0")/system_packages.sh" chromium:chromium
