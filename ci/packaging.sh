#!/usr/bin/env bash
# Tries each way of installing leakloop, outside the checkout. FetchContent and the git URL get the last commit.
# With --wheel, it tries only the wheel that has the programs, and with --git only the git URL.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"

build leakloop
install_packages git file
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

exits_with() {
  local status=0
  "${@:2}" >output 2>&1 || status=$?
  ((status == $1)) || { cat output && say "expected exit code $1, got $status: ${*:2}" && exit 1; }
}

try_commands() {
  local leakloop=$1/bin/leakloop patterns=$1/share/leakloop/corpus/patterns
  rm -rf work findings
  exits_with 0 "$leakloop" defects
  exits_with 0 "$leakloop" replay
  exits_with 1 "$leakloop" check "$patterns/basic_sum_losses.py" --html page.html
  exits_with 0 "$leakloop" shrink "$patterns/basic_sum_losses.py"
  exits_with 0 "$leakloop" prop --runs 200
  exits_with 1 "$leakloop" fuzz --defect sibling-cycle --time 60 --max-findings 1 --corpus work
  exits_with 0 "$leakloop" replay findings
  exits_with 0 "$leakloop" corpus prune work
}

try_example() {
  rm -rf example
  cp -r "$root/examples/custom_op" example
  exits_with 0 cmake -G Ninja -S example -B example/build "$@"
  exits_with 0 ninja -C example/build
  exits_with 0 example/build/softplus_test --gtest_filter='*Saving*'
  exits_with 1 example/build/softplus_test --gtest_filter='*Keeping*'
  grep 'held by the cycle.*Softplus' output
}

# Takes the folder of a virtual environment that has leakloop, and lends it PyTorch, pytest and Jupyter.
borrow_packages() {
  python -c 'import site; print(*site.getsitepackages(), sep="\n")' >"$(echo "$1"/lib/python*/site-packages)/borrowed.pth"
}

# Takes the command that runs such an environment's Python.
try_check_op() {
  local call='import leakloop, torch, rms_norm; leakloop.check_op(rms_norm.%s, (torch.rand(2, 4).requires_grad_(), 1e-5))'
  # shellcheck disable=SC2059
  (cd torch_op && exits_with 0 "$@" -c "$(printf "$call" RmsNorm)" && exits_with 1 "$@" -c "$(printf "$call" LeakyRmsNorm)")
  grep 'leak in rms_norm.*through ctx' torch_op/output
}

try_wheel() {
  say "the wheel with the programs, in a bare environment without a compiler"
  exits_with 0 "$root/ci/wheel.sh" whole
  python3 -m venv bare
  exits_with 0 bare/bin/pip install whole/*.whl
  local package program
  package=$(echo "$scratch"/bare/lib/python*/site-packages/leakloop)
  for program in "$package"/native/bin/*; do
    if ldd "$program" | grep -E 'fmt|blas|jemalloc|fortran|not found' | grep -vF "$scratch/bare"; then
      say "$program needs a library from outside the wheel" && exit 1
    fi
  done
  local bare=(env -i "HOME=$scratch/home" "PATH=$scratch/bare/bin" leakloop)
  cp "$root/tests/data/scripts/loss_history.py" .
  exits_with 1 "${bare[@]}" prop --defect saved-output-cycle --max-findings 1
  exits_with 1 "${bare[@]}" fuzz --defect sibling-cycle --time 60 --max-findings 1
  exits_with 1 "${bare[@]}" check "$package/native/share/leakloop/corpus/patterns/basic_sum_losses.py" --html page.html
  exits_with 0 "${bare[@]}" replay
  exits_with 0 "${bare[@]}" fuzz --target microtape/microtape.toml --runs 500

  borrow_packages bare
  try_check_op env -i "HOME=$scratch/home" "$scratch/bare/bin/python"
  exits_with 1 "${bare[@]}" fuzz --target torch_op/leaky.toml --time 120 --max-findings 1
  grep 'leak in rms_norm.*through ctx' output
  exits_with 1 "${bare[@]}" watch loss_history.py
  grep 'held by.*history' output
  cp -r "$root/tests" .
  (cd tests && exits_with 0 env LEAKLOOP_INSTALLED=1 "LEAKLOOP=$scratch/bare/bin/leakloop" \
    "PATH=$scratch/bare/bin:$PATH" python -m unittest jobs_test inside_test)
}

try_git_url() {
  say "the source, from a git URL"
  python3 -m venv from-git
  exits_with 0 from-git/bin/pip install "git+file://$scratch/origin.git"
  borrow_packages from-git
  cp "$root/tests/data/scripts/loss_history.py" train.py
  from_git=(env "XDG_CACHE_HOME=$scratch/cache" "$scratch/from-git/bin/leakloop")
  exits_with 1 "${from_git[@]}" watch train.py
  grep 'held by.*history' output
  [[ -z $(find cache -name 'source-*') ]] || { say "watch has built the C++ program" && exit 1; }
  # This machine has all that the build needs, so stand-ins play a CMake and a package list that lack a library.
  mkdir lacking
  printf '#!/bin/sh\nexit 1\n' >lacking/cmake
  printf '#!/bin/sh\ncase "$*" in *libdw-dev) ;; *) printf installed ;; esac\n' >lacking/dpkg-query
  chmod +x lacking/*
  exits_with 2 env "PATH=$scratch/lacking:$PATH" "${from_git[@]}" fuzz --target microtape/microtape.toml --runs 500
  grep 'apt-get install libdw-dev$' output
  try_check_op env "XDG_CACHE_HOME=$scratch/cache" "$scratch/from-git/bin/python"
  exits_with 0 "${from_git[@]}" fuzz --target microtape/microtape.toml --runs 500
  exits_with 1 "${from_git[@]}" fuzz --defect sibling-cycle --time 60 --max-findings 1
}

use_pytorch
git init -q --bare -b main origin.git
git -C origin.git fetch -q --update-shallow "$root" HEAD:main
cp -r "$root/examples/microtape" "$root/examples/torch_op" .
[[ ${1:-} == --git ]] || try_wheel
[[ ${1:-} == --wheel ]] || try_git_url
(($# == 0)) || exit 0

say "cmake --install, and then moved"
exits_with 0 cmake --install "$root/build" --prefix "$scratch/first"
mv first "moved prefix"
try_commands "$scratch/moved prefix"
try_example -DCMAKE_PREFIX_PATH="$scratch/moved prefix"
# Only a planted defect calls this.
calls=$(nm --demangle --undefined-only "moved prefix/lib/libleakloop_engine.a")
if [[ $calls == *Object::keep* ]]; then
  say "the installed engine has planted defects" && exit 1
fi

say "the packages"
exits_with 0 cpack --config "$root/build/CPackConfig.cmake" -B packages
mkdir from-tar
tar -xf packages/*.tar.gz -C from-tar --strip-components 1
try_commands "$scratch/from-tar"
dpkg-deb --extract packages/*.deb from-deb
try_commands "$scratch/from-deb/usr"

say "FetchContent"
try_example -DLEAKLOOP_GIT_URL="file://$scratch/origin.git"

say "the Python package of a prefix"
exits_with 1 "from-tar/bin/leakloop" watch --python python train.py
grep 'held by.*history' output
exits_with 1 "from-tar/bin/leakloop" check --target torch --python python from-tar/share/leakloop/corpus/patterns/basic_sum_losses.py
echo "packaging: passed"
