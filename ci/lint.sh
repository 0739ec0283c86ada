#!/usr/bin/env bash
# Runs clang-format, clang-tidy, shellcheck, actionlint, ruff and mypy, with warnings as errors.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"
cd "$root"

# Debian has no actionlint, so it comes from conda-forge, or else from its source.
use_actionlint() {
  PATH=$PATH:$root/build/tools/bin
  command -v actionlint >/dev/null && return
  say "installing actionlint into build/tools"
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix build/tools --channel conda-forge actionlint >/dev/null
  elif command -v go >/dev/null; then
    GOBIN=$root/build/tools/bin go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
  else
    say "that needs micromamba or go; or put actionlint on the path yourself" && return 1
  fi
}

# Each version formats a little differently, so this one is fixed.
install_packages clang-19 clang-format-19 clang-tidy-19 shellcheck git
use_python_tools ruff==0.17.8 mypy==2.5.0 types-psutil
use_pytorch
use_actionlint
build preload # Configuring writes a header.

files() { git ls-files --cached --others --exclude-standard -z -- "$@" ':!tests/data'; }

files '*.h' '*.cpp' '*.cu' | xargs -0 clang-format-19 --dry-run --Werror
files '*.sh' leakloop .ci/run bench/run | xargs -0 shellcheck --external-sources
actionlint
ruff check .
ruff format --check .
mypy

# The time goes into the headers, so each top-level folder is one unit, and its private names must differ. A program
# stands alone.
rm -rf build/lint
mkdir -p build/lint
while IFS= read -r -d '' file; do
  unit=${file%%/*}
  if grep -qE '^int main|^extern "C"' "$file"; then unit=$file; fi
  echo "#include \"$file\"" >>"build/lint/${unit//\//_}.cpp"
done < <(files '*.cpp')
torch_headers=$(python -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])')/include
flags=(-std=c++20 -I. -Iinclude -isystem build/generated -idirafter "$torch_headers" -DLEAKLOOP_PLANT_DEFECTS
  '-DLEAKLOOP_VERSION=""' '-DLEAKLOOP_SOURCE_DIR=""')

# Usage: tidy UNIT FLAGS... It is skipped if it has passed with the very same text in all that it includes.
tidy() {
  local passed
  passed=$tidy_cache/$({ clang-tidy-19 --version && git ls-files -z '*.clang-tidy' | xargs -0 cat && echo "${@:2}" &&
    clang++-19 -E -frewrite-includes -P "$@"; } | sha256sum | cut -d ' ' -f 1)
  [[ -f $passed ]] || clang-tidy-19 --quiet "$1" -- "${@:2}" 2> >(grep -v 'warnings generated' >&2) || return
  touch "$passed"
}
export -f tidy
export tidy_cache=$ci_cache/clang-tidy
mkdir -p "$tidy_cache"
find "$tidy_cache" -type f -mtime +30 -delete
# The largest units start first, so that none is left to run alone at the end.
find build/lint -name '*.cpp' -printf '%s %p\n' | sort -rn | cut -d ' ' -f 2 |
  xargs -P "$(nproc)" -I '{}' bash -o pipefail -ec 'tidy "$@"' tidy '{}' "${flags[@]}"
echo "lint: clean"
