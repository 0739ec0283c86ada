#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests. Arguments go to ctest.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"

install_packages git patch
build all
ctest --test-dir "$root/build" --output-on-failure --parallel "$(nproc)" --label-exclude sanitized "$@"
