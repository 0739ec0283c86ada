#!/usr/bin/env bash
# Installs PyTorch into build/python, unless $LEAKLOOP_PYTHON has one, and runs the tests that need it; or those named.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"

build leakloop fuzzers leakloop-sample leakloop-referee
install_packages patch
use_pytorch
LEAKLOOP_PYTHON=$(command -v python)
cores=$(nproc) # It is asked first, because nproc obeys OMP_NUM_THREADS.
export LEAKLOOP=$root/build/bin/leakloop LEAKLOOP_PYTHON OMP_NUM_THREADS=1
cd "$root/tests"
(($# > 0)) ||
  set -- pytorch_test ops_test cuda_test watch_jobs_test watch_causes_test watch_test torch_evidence_test jobs_test \
    waste_test torch_steps_test fake_gpu_test accelerators_test inside_test
printf '%s\n' "$@" | xargs -P "$cores" -n 1 python -m unittest
