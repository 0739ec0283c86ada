#!/usr/bin/env bash
# Fuzzes from an empty corpus with no defect on, and prints the share of the engine's lines that ran. It fails if
# that is under 95% in engine/autograd or engine/memory. The lines themselves are in build-coverage/lines.txt.
#
#   ci/coverage.sh [SECONDS]
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"
cd "$root"

build leakloop
version=$(clang_version)
cmake -G Ninja -B build-coverage -DCMAKE_CXX_COMPILER="clang++-$version" -DLEAKLOOP_CUDA=OFF -DLEAKLOOP_TESTS=OFF \
  -DLEAKLOOP_SANITIZER_FLAGS="-fprofile-instr-generate -fcoverage-mapping" >/dev/null
ninja -C build-coverage leakloop-fuzzer >/dev/null
cd build-coverage
LLVM_PROFILE_FILE=fuzzing.profraw OPENBLAS_NUM_THREADS=1 bin/leakloop-fuzzer -seed=1 -max_total_time="${1:-120}" \
  -max_len=1500 -entropic=0 -use_counters=0 -mutate_depth=1 -verbosity=0 -print_funcs=0
"llvm-profdata-$version" merge fuzzing.profraw -o fuzzing.profdata
profile=(bin/leakloop-fuzzer -instr-profile=fuzzing.profdata)
"llvm-cov-$version" show "${profile[@]}" "$root/engine" >lines.txt
status=0
for folder in autograd memory; do
  "llvm-cov-$version" report "${profile[@]}" "$root/engine/$folder" | awk -v folder="engine/$folder" '
    $1 == "TOTAL" { printf "%s: %d of %d lines, %s\n", folder, $8 - $9, $8, $10; covered = $10 + 0 }
    END { exit covered < 95 }' || status=1
done
exit "$status"
