#!/usr/bin/env bash
# What takes too long for every change. Name stages to run only those; by default all run.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"
cd "$root"

# Every pattern at full size on the cpu, a chain of a million nodes through `check`, and 1,000 generated
# loops on the stand-in for CUDA.
stage_full_size() {
  LEAKLOOP_FULL_SIZE=1 build/bin/leakloop-tests-release --gtest_brief=1 \
    --gtest_filter='*/Pattern.*:*Million*:StandIn.GeneratedLoops*'
}

# The tests on PyTorch without sampling, and with those that are marked as nightly.
stage_suites() { LEAKLOOP_FULL_SIZE=1 ci/pytorch.sh; }

# All of the C++ under the sanitizers, and the cuda device for every architecture.
stage_sanitizers() {
  cmake --preset default -B build-sanitizers -DCMAKE_CXX_COMPILER="clang++-$(clang_version)" -DLEAKLOOP_SANITIZE_ALL=ON >/dev/null
  ninja -C build-sanitizers leakloop-tests-sanitized leakloop-parser-fuzzer cuda_device
  ctest --test-dir build-sanitizers --output-on-failure --parallel "$(nproc)" --label-regex sanitized --no-tests=error
}

stage_fuzz() {
  ./leakloop fuzz --time 600
  ./leakloop fuzz --hunt waste --time 600
  mkdir -p build/parser_corpus
  build/bin/leakloop-parser-fuzzer -max_total_time=60 -max_len=1000 -verbosity=0 build/parser_corpus corpus/regressions
}

stage_prop() { ./leakloop prop --device cpu --runs 1000000 --jobs "$(nproc)"; }

stage_coverage() { ci/coverage.sh; }

stage_campaign() {
  ci/campaign.sh shard a 15
  ci/campaign.sh shard b 15
  ci/campaign.sh merge
}

stage_clusterfuzzlite() { ci/clusterfuzzlite.sh; }

stage_packaging() { ci/packaging.sh; }

stage_browser() {
  command -v chromium >/dev/null || command -v google-chrome >/dev/null || install_packages chromium
  ci/pytorch.sh browser_test
}

stage_pytorch() {
  use_pytorch
  python tests/differential.py 100000
  python tests/watch_differential.py 5000 >build/watch_disagreements.jsonl
}

# `suites` includes this.
stage_ops() { LEAKLOOP_FULL_SIZE=1 ci/pytorch.sh ops_test waste_test; }

stage_libraries() {
  use_pytorch
  python -m pip install -q accelerate dill lightning matplotlib numba optuna peft stable-baselines3 transformers
  LEAKLOOP_FULL_SIZE=1 ci/pytorch.sh libraries_test jobs_test
}

# Large models, several ranks, PyTorch for CUDA 12 without NVIDIA's packages, and all that a real GPU would run in Python.
stage_fake_gpu() {
  local old=$root/build/frameworks/cuda12
  use_pytorch
  python -m pip install -q transformers
  LEAKLOOP_FULL_SIZE=1 ci/pytorch.sh fake_gpu_test
  ci/gpu.sh --fake
  python -m venv "$old"
  "$old/bin/pip" install -q --no-deps torch==2.8.0 filelock typing-extensions sympy mpmath networkx jinja2 markupsafe fsspec \
    numpy psutil
  LEAKLOOP_FULL_SIZE=1 LEAKLOOP_PYTHON=$old/bin/python ci/pytorch.sh cuda_test.Watch cuda_test.Allocator fake_gpu_test.Features
}

stage_sweep() {
  use_pytorch
  ./leakloop sweep --target torch --python python --jobs "$(nproc)" --mute corpus/pytorch/known.txt --out build/sweep
  ./leakloop sweep --target torch --python python --hunt waste --mute corpus/waste/known.txt --out build/sweep
}

# Installs a framework by itself, replays its corpus, and requires a campaign to find that many bugs again.
hunt_in_framework() {
  local name=$1 findings=$2 folder=$root/build/frameworks/$1 found
  install_packages python3-venv
  python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "${@:3}"
  local target=(--target "$name" --python "$folder/bin/python")
  ./leakloop replay "${target[@]}" --mute "corpus/$name/known.txt" "corpus/$name"
  found=$(./leakloop fuzz "${target[@]}" --time 180 --max-findings "$findings" --out "$folder/findings" | grep -c '^# signature' || true)
  ((found >= findings)) || { say "only $found of $findings bugs were found in $name" && return 1; }
}

stage_paddle() { hunt_in_framework paddle 7 paddlepaddle==3.3.1 setuptools; }

stage_mlx() { hunt_in_framework mlx 3 'mlx[cpu]==0.32.2'; }

# `watch` leans on the interpreter's and PyTorch's insides, so it is tried from the oldest that it supports on.
stage_releases() {
  local conda python pytorch numpy folder
  conda=$(command -v micromamba || command -v conda) || { say "this stage needs micromamba or conda" && return 1; }
  while read -r python pytorch numpy; do
    folder=$root/build/releases/$python
    [[ -x $folder/bin/python ]] || "$conda" create --quiet --yes --prefix "$folder" --override-channels \
      --channel conda-forge "python=$python" "pytorch=$pytorch=cpu*" "$numpy" psutil >/dev/null
    LEAKLOOP_FULL_SIZE=1 LEAKLOOP_PYTHON=$folder/bin/python ci/pytorch.sh watch_test watch_jobs_test.Harm jobs_test inside_test </dev/null
  done <<'RELEASES'
3.9 1.13.* numpy<2
3.12 2.4.* numpy
3.14 * numpy
RELEASES
}

# The oldest that the README names. GCC has no libFuzzer, so its build lacks the fuzzers.
stage_oldest_compilers() {
  local compiler
  install_clang 15
  install_packages g++-12
  for compiler in clang++-15 g++-12; do
    cmake --preset default -B "build-$compiler" -DCMAKE_CXX_COMPILER="$compiler" -DLEAKLOOP_CUDA=OFF >/dev/null
    ninja -C "build-$compiler"
    ctest --test-dir "build-$compiler" --output-on-failure --parallel "$(nproc)" --label-exclude sanitized
  done
}

# The steps of action.yml, as another repository's job would run them, on the example that leaks and its healthy twin.
stage_action() {
  use_pytorch
  export RUNNER_TEMP=$root/build/action GITHUB_STEP_SUMMARY=$root/build/action/summary.md
  export PYTHON=python SECONDS_TO_FUZZ=30 MUTE='' REGRESSIONS=''
  rm -rf "$RUNNER_TEMP"
  ci/action.sh build
  ci/action.sh install
  TARGET=examples/torch_op/rms_norm.toml ci/action.sh fuzz
  ci/action.sh set-aside
  TARGET=examples/torch_op/rms_norm.toml FAKE_GPU=8GiB ci/action.sh fuzz
  grep -q 'no kernel ran' "$GITHUB_STEP_SUMMARY"
  local status=0
  TARGET=examples/torch_op/leaky.toml ci/action.sh fuzz || status=$?
  ((status == 1)) && grep -l 'leak in rms_norm.*through ctx' "$RUNNER_TEMP"/leakloop/findings/*.py
}

build all
stages=("$@")
((${#stages[@]} > 0)) ||
  stages=(full_size suites sanitizers fuzz prop coverage campaign clusterfuzzlite packaging action browser pytorch fake_gpu sweep paddle mlx
    libraries releases oldest_compilers)
for stage in "${stages[@]}"; do
  [[ $stage == gcc ]] && stage=oldest_compilers # its earlier name
  declare -F "stage_$stage" >/dev/null || { say "there is no stage '$stage'" && exit 2; }
  say "stage $stage"
  "stage_$stage"
done
