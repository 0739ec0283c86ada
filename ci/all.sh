#!/usr/bin/env bash
# What every change must pass. It stays under 25 minutes on two cores; anything longer is in ci/nightly.sh.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

ci/test.sh
ctest --test-dir build --output-on-failure --parallel "$(nproc)" --label-regex sanitized --no-tests=error
ci/pytorch.sh
ci/lint.sh
