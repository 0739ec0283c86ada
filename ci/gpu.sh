#!/usr/bin/env bash
# Runs everything that needs a GPU, whichever steps fail, and writes build-gpu-report/summary.md with their logs.
# $LEAKLOOP_PYTHON, or else python3, needs PyTorch for CUDA and pytest. $LEAKLOOP_GPU_PART may name one of the parts
# engine, pytorch and tests; the time limits of each add up to less than 10 minutes.
#
#   ci/gpu.sh                 builds first
#   ci/gpu.sh FOLDER          uses binaries built elsewhere
#   ci/gpu.sh --pack FOLDER   makes such a folder, with the libraries that a bare machine lacks
#   ci/gpu.sh --fake          rehearses the parts that run in Python on the fake GPU
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"
programs=(leakloop leakloop-tests-release leakloop-sample leakloop-referee leakloop-fast-fuzzer)

if [[ ${1:-} == --pack ]]; then
  folder=${2:?usage: ci/gpu.sh --pack FOLDER}
  build "${programs[@]}" cuda_device
  mkdir -p "$folder/bin" "$folder/lib/leakloop" "$folder/share/leakloop"
  for program in "${programs[@]}"; do strip -o "$folder/bin/$program" "$root/build/bin/$program"; done
  cp "$root"/build/lib/leakloop/{cuda,preload}.so "$folder/lib/leakloop"
  cp -r "$root"/{python,targets} "$folder/share/leakloop"
  ldd "$folder/bin/leakloop" "$folder/lib/leakloop/cuda.so" |
    awk '$1 ~ /fmt|jemalloc|openblas|gfortran|quadmath|libdw|libelf|cudart/ { print $3 }' | xargs cp -L -t "$folder/lib"
  exit
fi

parts=${LEAKLOOP_GPU_PART:-engine pytorch tests}
if [[ ${1:-} == --fake ]]; then
  shift
  parts=${parts/engine/}
  export LEAKLOOP_FAKE_GPU=80GiB
else
  export LEAKLOOP_REAL_GPU=1
fi
if (($# == 0)); then
  build "${programs[@]}" cuda_device
  use_pytorch
fi
folder=$(readlink -f "${1:-$root/build}")
python=$(command -v "${LEAKLOOP_PYTHON:-python3}")
# A machine without the toolkit may still have cuBLAS, among PyTorch's packages.
nvidia=$("$python" -c 'import glob, site; print(*(f for s in site.getsitepackages() for f in glob.glob(s + "/nvidia/*/lib")), sep=":")')
export LEAKLOOP=$folder/bin/leakloop LEAKLOOP_PYTHON=$python LEAKLOOP_SOURCE_DIR=$root PYTHONPATH=$root/python
export LD_LIBRARY_PATH=${nvidia:+$nvidia:}$folder/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
cd "$root"
report=$root/build-gpu-report
rm -rf "$report"
mkdir -p "$report"
rows=() failures=0

# Usage: step NAME SECONDS COMMAND...
step() {
  local name=$1 limit=$2 started=$SECONDS status=0 result=passed
  timeout --kill-after 2 "$limit" "${@:3}" >"$report/$name.log" 2>&1 </dev/null || status=$?
  case $status in
    0) ;;
    124 | 137) result="ran out of time" ;;
    127) result="not run, because $3 is missing" ;;
    *) result="failed with $status" ;;
  esac
  ((status == 0)) || failures=$((failures + 1))
  rows+=("| $name | $result | $((SECONDS - started)) |")
  say "$name: $result"
}

# The tests skip themselves without a GPU, which must not pass here.
# shellcheck disable=SC2016
tests=(bash -c 'set -o pipefail; "$0" --gtest_filter="$1" | awk "{ print } /cannot use cuda/ { failed = 1 } END { exit failed }"'
  "$folder/bin/leakloop-tests-release")
# The sanitizer sees only the driver's allocations, so each tensor gets its own. One test runs out of memory on purpose,
# and the engine checks the status of every call itself.
checker=(compute-sanitizer --error-exitcode 1 --report-api-errors no --target-processes all env LEAKLOOP_CUDA_ISOLATE=1)

on_pytorch=(--target torch --device cuda --mute corpus/pytorch/known.txt)
unit_tests=(env -C tests OMP_NUM_THREADS=1 LEAKLOOP_FULL_SIZE=1 "$python" -m unittest)

if [[ $parts == *engine* ]]; then
  step device 15 "$LEAKLOOP" check --json --device cuda corpus/patterns/basic_train.py
  step device-tests 45 "${tests[@]}" 'On/*/cuda'
  step sanitized-tests 50 "${checker[@]}" "${tests[@]}" 'On/DeviceSuite.*/cuda:-*Derivatives*'
  step sanitized-loops 40 "${checker[@]}" "$LEAKLOOP" prop --device cuda --time 15 --out "$report/findings"
  step corpus 50 "$LEAKLOOP" replay --device cuda corpus/regressions corpus/patterns
  step prop 30 "$LEAKLOOP" prop --device cuda --time 15 --out "$report/findings"
  step benchmark 90 "$python" -m bench gpu
fi
if [[ $parts == *pytorch* ]]; then
  step allocator 80 "$python" tests/on_gpu.py allocator
  step watch 130 "$python" tests/on_gpu.py watch
  step fake 120 "$python" tests/on_gpu.py fake
  step loops 60 "$LEAKLOOP" prop "${on_pytorch[@]}" --only loops --time 20 --out "$report/findings"
  step closed-steps 100 "$LEAKLOOP" prop "${on_pytorch[@]}" --only steps --seed 1 --runs 200 --out "$report/findings"
  step known-bugs 100 "$LEAKLOOP" replay "${on_pytorch[@]}" corpus/pytorch/cuda
fi
if [[ $parts == *tests* ]]; then
  step referee 60 "${unit_tests[@]}" cuda_test.Allocator
  step scripts 180 "${unit_tests[@]}" cuda_test.Watch
  step steps-and-extensions 340 "${unit_tests[@]}" cuda_test.Steps
fi
if ((${#rows[@]} == 0)); then
  say "LEAKLOOP_GPU_PART names no part that can run. The parts are pytorch, tests and, without --fake, engine."
  exit 2
fi

{
  name='import leakloop; leakloop.fake_gpu.use_if_wanted(); import torch; print(torch.cuda.get_device_name())'
  echo "# leakloop on $("$python" -c "$name" 2>/dev/null || echo "no usable GPU")"
  printf '\n| Step | Result | Seconds |\n|---|---|---|\n'
  printf '%s\n' "${rows[@]}"
  for name in prop benchmark allocator watch fake loops closed-steps; do
    [[ -f $report/$name.log ]] || continue
    printf '\n## The end of %s.log\n\n' "$name"
    tail -n 12 "$report/$name.log" | sed 's/^/    /'
  done
} | tee "$report/summary.md"
exit $((failures > 0))
