#!/usr/bin/env bash
# Builds one wheel with the Python package, the C++ programs, their data and their libraries.
#
#   ci/wheel.sh FOLDER
#
# It runs on any Linux whose glibc and libstdc++ are as new as this machine's, which its name records.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"

output=$(realpath -m "${1:?usage: ci/wheel.sh FOLDER}")
build installed
[[ -x $root/build/bin/leakloop-fuzzer ]] || { say "the wheel needs the fuzzers, which need Clang" && exit 1; }
use_python_tools auditwheel patchelf wheel
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# The programs take the place of their source in the wheel that `pip install` of a checkout makes.
pip wheel --quiet --no-deps --wheel-dir pure "$root"
wheel unpack --dest . pure/*.whl >/dev/null
tree=$(echo "$scratch"/leakloop-*)
rm -r "$tree/leakloop/source"
native=$tree/leakloop/native
cmake --install "$root/build" --prefix "$native" >/dev/null
rm -r "$native"/{include,lib/cmake,lib/*.a,share/doc}
# The symbols stay, because the signature of a crash names the function.
strip --strip-debug "$native"/bin/*
# CUDA's libraries are NVIDIA's to give out. They come from the system, or from the packages that PyTorch installs.
if [[ -f $native/lib/leakloop/cuda.so ]]; then
  mv "$native/lib/leakloop/cuda.so" .
  # shellcheck disable=SC2016
  patchelf --set-rpath "$(printf '$ORIGIN/../../../../nvidia/%s/lib:' cu13 cublas cuda_runtime)/usr/local/cuda/lib64" cuda.so
fi

# The notices of what is compiled in, and of each library that auditwheel will copy.
notices=$(echo "$tree"/*.dist-info)/licenses
mkdir -p "$notices"
owner() { dpkg-query --search "*/$(basename "$(readlink -f "$1")")" | head -n 1 | cut -d : -f 1; }
{
  printf '%s\n' librapidcheck-dev nlohmann-json3-dev libcli11-dev libtomlplusplus-dev
  dpkg-query --search "*/$(clang_version)*/libclang_rt.fuzzer-$(uname -m).a" | head -n 1 | cut -d : -f 1
  dpkg-query --search '*/libstdc++.a' | tail -n 1 | cut -d : -f 1
  ldd "$native"/bin/* | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so/ { print $3 }' |
    while read -r library; do owner "$library"; done
} | sort -u | while read -r package; do
  cp -L "/usr/share/doc/$package/copyright" "$notices/$package.txt"
  dpkg-query --show --showformat '${Package} ${Version}, from the source package ${source:Package}\n' "$package"
done >packages.txt
{
  echo "This wheel contains unchanged parts of these packages of $(sed -n 's/^PRETTY_NAME=//p' /etc/os-release)."
  echo "That distribution has their source. Their notices are beside this file, with the licences that those cite."
  cat packages.txt
} >"$notices/README.txt"
grep -ohE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$notices"/*.txt | sort -u | while read -r licence; do
  [[ ! -f $licence ]] || cp -L "$licence" "$notices"
done

sed -i "s/^Root-Is-Purelib: .*/Root-Is-Purelib: false/; s/^Tag: .*/Tag: py3-none-linux_$(uname -m)/" "$tree"/*.dist-info/WHEEL
wheel pack "$tree" >/dev/null
auditwheel repair --wheel-dir repaired leakloop-*.whl 2>auditwheel.log || { cat auditwheel.log >&2 && exit 1; }

# auditwheel would remove the CUDA module's search path, so that module goes in afterwards.
rm -r "$tree"
wheel unpack --dest . repaired/*.whl >/dev/null
[[ ! -f cuda.so ]] || mv cuda.so "$native/lib/leakloop"
mkdir -p "$output"
wheel pack --dest-dir "$output" "$tree"
