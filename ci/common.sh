# shellcheck shell=bash
# Installing and building, for the launcher and the scripts in ci/. They set `root` first.
: "${root:?}"

# shellcheck disable=SC2034
ci_cache=${LEAKLOOP_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/leakloop-ci}

say() { printf 'leakloop: %s\n' "$*" >&2; }

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    return 1
  fi
}

# The Python package sets this when it builds the program. What is missing is then only named.
installs_nothing() { [[ -n ${LEAKLOOP_INSTALLS_NOTHING:-} ]]; }

refresh_package_lists() {
  if [[ -n ${lists_are_fresh:-} ]] || installs_nothing; then return; fi
  lists_are_fresh=1
  say "updating the package lists with apt-get"
  as_root apt-get update -qq
}

# apt also knows of packages that others merely name.
is_available() { [[ $(LC_ALL=C apt-cache policy "$1" 2>/dev/null) == *"Candidate: "[0-9]* ]]; }

# Installs those of the given Debian packages that are missing.
install_packages() {
  if installs_nothing; then return; fi
  if ! command -v apt-get >/dev/null; then
    say "there is no apt-get here; if the build fails, install your system's equivalents of: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} == 0)) && return
  say "installing with apt-get: ${missing[*]}"
  refresh_package_lists || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" && return
  say "could not install them. As root, run: apt-get install ${missing[*]}"
  return 1
}

# Clang 19 where the system has it, which is the one that CI uses; otherwise the nearest that will do.
clang_version() {
  local version
  for version in 19 20 18 17 16 15; do
    is_installed "clang-$version" && echo "$version" && return
  done
  if command -v apt-get >/dev/null; then
    refresh_package_lists >&2 || true
    for version in 19 20 18 17 16 15; do
      is_available "clang-$version" && echo "$version" && return
    done
  fi
  echo 19
}

# The packages of that Clang. Before 16, some distributions ship the sanitizers' libraries with the compiler.
clang_packages() {
  local runtime=libclang-rt-$1-dev
  if (($1 < 16)) && ! is_available "$runtime"; then runtime=libclang-common-$1-dev; fi
  printf '%s\n' "clang-$1" "$runtime" "llvm-$1"
}

install_clang() {
  local packages
  mapfile -t packages < <(clang_packages "$1")
  install_packages "${packages[@]}"
}

build_packages=(cmake ninja-build g++ libopenblas-dev libfmt-dev nlohmann-json3-dev libcli11-dev librapidcheck-dev
  libjemalloc-dev libtomlplusplus-dev libdw-dev)

name_missing_packages() {
  local package missing=()
  for package in $(clang_packages "$(clang_version)") "${build_packages[@]}"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} == 0)) ||
    say "the C++ program could not be built. It needs these packages of Debian or Ubuntu, or your system's equivalents." \
      "As root, run: apt-get install ${missing[*]}"
}

configure() {
  local version compiler
  version=$(clang_version)
  install_clang "$version" || return
  install_packages "${build_packages[@]}" libgtest-dev python3 || return
  compiler=$(command -v "clang++-$version" || command -v clang++ || installs_nothing || command -v c++)
  [[ -n $compiler ]] || { say "there is no Clang, which the fuzzer needs" && return 1; }
  rm -rf "$root/build/CMakeCache.txt" "$root/build/CMakeFiles"
  CXX=$compiler cmake -S "$root" --preset default | sed -n 's/^-- leakloop/leakloop/p'
  [[ -f $root/build/build.ninja ]]
}

# Whether build/ was configured, and for this very folder rather than copied from another.
is_configured() {
  [[ -f $root/build/build.ninja ]] && grep -qxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$root/build/CMakeCache.txt"
}

# Builds the given targets. It is silent if they are up to date, and safe to call from several shells at once.
build() {
  mkdir -p "$root/build" || return
  (
    flock 9
    if ! is_configured; then
      rm -f "$root/build/build.ninja"
      configure || exit
      say "building, which takes a few minutes the first time"
    fi
    ninja -C "$root/build" "$@" | sed -u -E '/^ninja: (Entering|no work)|Re-checking globbed/d'
    exit "${PIPESTATUS[0]}"
  ) 9>"$root/build/.lock" && return
  if installs_nothing; then name_missing_packages; fi
  return 1
}

# Installs Python packages into a virtual environment under build/, and puts it first on the path.
use_python_tools() {
  local folder=$root/build/python
  mkdir -p "$root/build"
  install_packages python3-venv
  [[ -x $folder/bin/pip ]] || python3 -m venv "$(readlink -f "$folder")"
  say "installing with pip, into build/python: $*"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
  PATH=$folder/bin:$PATH
}

# Puts a Python with the PyTorch that the recorded figures are from first on the path. $LEAKLOOP_PYTHON names one
# that is already there.
use_pytorch() {
  if [[ -n ${LEAKLOOP_PYTHON:-} ]]; then
    PATH=$(dirname "$LEAKLOOP_PYTHON"):$PATH
  else
    use_python_tools torch==2.14.1 numpy expecttest psutil cloudpickle pytest pytest-xdist ipykernel nbclient
  fi
}
