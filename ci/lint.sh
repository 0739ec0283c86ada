#!/usr/bin/env bash
# Runs clang-format, clang-tidy, shellcheck, ruff and mypy, with warnings as errors.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"
cd "$root"

# Each version formats a little differently, so this one is fixed.
install_packages clang-format-19 clang-tidy-19 shellcheck git
use_python_tools ruff==0.17.8 mypy==2.5.0

files() { git ls-files --cached --others --exclude-standard -z -- "$@"; }

files '*.h' '*.cpp' '*.cu' | xargs -0 clang-format-19 --dry-run --Werror
files '*.sh' leakloop .ci/run | xargs -0 shellcheck --external-sources
ruff check .
ruff format --check .
mypy

# Flags of its own: the build's list has each file twice, and precompiled headers.
files '*.cpp' | xargs -0 -P "$(nproc)" -I '{}' clang-tidy-19 --quiet '{}' -- -std=c++20 -I. \
  -DLEAKLOOP_PLANT_DEFECTS '-DLEAKLOOP_VERSION=""' '-DLEAKLOOP_SOURCE_DIR=""' 2> >(grep -v 'warnings generated' >&2)
echo "lint: clean"
