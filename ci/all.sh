#!/usr/bin/env bash
# What every change must pass; ci/nightly.sh has what takes longer. $LEAKLOOP_CI_CACHE is the folder to keep between runs.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"
cd "$root"

install_packages ccache python3-venv git patch
export CCACHE_DIR=$ci_cache/ccache CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
export CUDAARCHS=75
mkdir -p build "$ci_cache/python"
[[ -e build/python ]] || ln -sfn "$ci_cache/python" build/python

use_pytorch & # The installation mostly waits for the network and the disk, so it runs beside the build.
build all
wait $!
ctest --test-dir build --output-on-failure --parallel "$(nproc)"
ci/pytorch.sh
ci/lint.sh
