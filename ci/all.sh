#!/usr/bin/env bash
# What every change must pass. It stays under 25 minutes on two cores; anything longer is in ci/nightly.sh.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"
cd "$root"

ci/test.sh
use_pytorch & # The installation uses only one core, so it runs beside the tests.
ctest --test-dir build --output-on-failure --parallel "$(nproc)" --label-regex sanitized --no-tests=error
wait $!
ci/pytorch.sh
ci/lint.sh
