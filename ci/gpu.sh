#!/usr/bin/env bash
# Runs the device tests, the corpus and a short campaign on a GPU, and fails if there is none.
#
#   ci/gpu.sh          builds first
#   ci/gpu.sh FOLDER   uses binaries built elsewhere: a copy of build/bin and build/lib
#   ci/gpu.sh --pack FOLDER   makes such a copy, with the libraries that a bare machine lacks
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"

if [[ ${1:-} == --pack ]]; then
  folder=${2:?usage: ci/gpu.sh --pack FOLDER}
  build leakloop leakloop-tests-release cuda_device
  mkdir -p "$folder/bin" "$folder/lib/leakloop"
  cp "$root"/build/bin/{leakloop,leakloop-tests-release} "$folder/bin"
  cp "$root/build/lib/leakloop/cuda.so" "$folder/lib/leakloop"
  ldd "$folder/bin/leakloop" | awk '/fmt|mimalloc|blas|gfortran|quadmath/ { print $3 }' | xargs cp -L -t "$folder/lib"
  exit
fi

if (($# == 0)); then build leakloop leakloop-tests-release cuda_device; fi
folder=$(readlink -f "${1:-$root/build}")
export LD_LIBRARY_PATH=$folder/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} LEAKLOOP_SOURCE_DIR=$root
leakloop=$folder/bin/leakloop

# The tests would skip themselves without a GPU; this says why there is none, and fails.
"$leakloop" check --device cuda "$root/corpus/patterns/basic_train.py"

checker=()
if command -v compute-sanitizer >/dev/null; then
  # One test runs out of memory on purpose, and the engine checks the status of every call itself.
  checker=(compute-sanitizer --error-exitcode 1 --report-api-errors no --target-processes all)
fi

# The comparison with cudaMemGetInfo runs bare, because the sanitizer pads allocations.
"$folder/bin/leakloop-tests-release" --gtest_filter='*/GpuSuite.*'
"${checker[@]}" "$folder/bin/leakloop-tests-release" --gtest_filter='*/DeviceSuite.*/cuda'
"${checker[@]}" "$leakloop" replay --device cuda "$root/corpus/regressions"
"$leakloop" replay --device cuda "$root/corpus/patterns"
"${checker[@]}" "$leakloop" prop --device cuda --time 30
echo "gpu: passed"
