#!/usr/bin/env bash
# What takes too long for every change. Name stages to run only those; by default all run.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"
cd "$root"

# Every pattern at full size on the cpu, and a chain of a million nodes through `check`.
stage_full_size() {
  LEAKLOOP_FULL_SIZE=1 build/bin/leakloop-tests-release --gtest_filter='*/Pattern.*:*Million*' --gtest_brief=1
}

stage_fuzz() {
  ./leakloop fuzz --time 600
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
  LEAKLOOP=$root/build/bin/leakloop python3 tests/browser_test.py
}

stage_pytorch() {
  use_pytorch
  python tests/differential.py 100000
  LEAKLOOP_FULL_SIZE=1 ci/pytorch.sh watch_test.Scripts
}

stage_libraries() {
  use_pytorch
  python -c 'import accelerate, lightning, transformers' 2>/dev/null || python -m pip install -q accelerate lightning transformers
  ci/pytorch.sh libraries_test
}

# `watch` leans on the interpreter's and PyTorch's insides, so it is tried from the oldest that it supports on.
stage_releases() {
  local conda python pytorch numpy folder
  conda=$(command -v micromamba || command -v conda) || { say "this stage needs micromamba or conda" && return 1; }
  while read -r python pytorch numpy; do
    folder=$root/build/releases/$python
    [[ -x $folder/bin/python ]] || "$conda" create --quiet --yes --prefix "$folder" --override-channels \
      --channel conda-forge "python=$python" "pytorch=$pytorch=cpu*" "$numpy" >/dev/null
    LEAKLOOP_PYTHON=$folder/bin/python ci/pytorch.sh watch_test </dev/null
  done <<'RELEASES'
3.9 1.13.* numpy<2
3.12 2.4.* numpy
3.14 * numpy
RELEASES
}

stage_gcc() {
  cmake --preset gcc >/dev/null
  ninja -C build-gcc leakloop
  build-gcc/bin/leakloop replay corpus
}

build all
stages=("$@")
((${#stages[@]} > 0)) ||
  stages=(full_size fuzz prop coverage campaign clusterfuzzlite packaging browser pytorch libraries releases gcc)
for stage in "${stages[@]}"; do
  declare -F "stage_$stage" >/dev/null || { say "there is no stage '$stage'" && exit 2; }
  say "stage $stage"
  "stage_$stage"
done
