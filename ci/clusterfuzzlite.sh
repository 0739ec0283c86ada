#!/usr/bin/env bash
# Runs .clusterfuzzlite/build.sh with the variables that ClusterFuzzLite sets, and then each fuzzer that it built.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=ci/common.sh
source "$root/ci/common.sh"
cd "$root"

build leakloop
install_packages zip unzip
export WORK=$root/build-clusterfuzzlite OUT=$root/build-clusterfuzzlite/out SANITIZER=address
rm -rf "$OUT"
mkdir -p "$OUT"
CXX=clang++-$(clang_version) LIB_FUZZING_ENGINE=-fsanitize=fuzzer CXXFLAGS="-O1 -fno-omit-frame-pointer \
-gline-tables-only -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION -fsanitize=address -fsanitize-address-use-after-scope \
-fsanitize=fuzzer-no-link -stdlib=libc++" .clusterfuzzlite/build.sh

cd "$OUT"
for fuzzer in leakloop-fuzzer leakloop-parser-fuzzer; do
  ldd "$OUT/$fuzzer" | grep -F "$OUT/lib/libfmt"
  unzip -q -d "$fuzzer.corpus" "${fuzzer}_seed_corpus.zip"
  "./$fuzzer" -max_total_time=20 -max_len=1500 -verbosity=0 -print_funcs=0 -print_final_stats=1 "$fuzzer.corpus"
done
