#!/usr/bin/env bash
# Builds the fuzzers into $OUT with ClusterFuzzLite's compiler and flags. It runs in the root of the checkout.
set -euo pipefail

# The system's libraries are built against libstdc++.
flags="${CXXFLAGS//-stdlib=libc++/} -stdlib=libstdc++"
# The fuzzers run in an image without those libraries, so they go along in $OUT/lib.
# shellcheck disable=SC2016
CXXFLAGS='' cmake -G Ninja -B "$WORK/build" -DCMAKE_CXX_COMPILER="$CXX" -DCMAKE_CXX_FLAGS_RELEASE= \
  -DLEAKLOOP_CUDA=OFF -DLEAKLOOP_TESTS=OFF -DLEAKLOOP_INSTALL=OFF -DLEAKLOOP_SANITIZE_ALL=ON \
  -DLEAKLOOP_SANITIZER_FLAGS="$flags" -DLEAKLOOP_FUZZING_ENGINE="$LIB_FUZZING_ENGINE" \
  -DCMAKE_BUILD_RPATH='$ORIGIN/lib' -DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags
ninja -C "$WORK/build" leakloop-fuzzer leakloop-parser-fuzzer

mkdir -p "$OUT/lib"
ldd "$WORK/build/bin/leakloop-fuzzer" | awk '/fmt|blas|gfortran|quadmath|libdw|libelf|libz|lzma|bz2/ { print $3 }' | xargs cp -L -t "$OUT/lib"
for fuzzer in leakloop-fuzzer leakloop-parser-fuzzer; do
  cp "$WORK/build/bin/$fuzzer" "$OUT"
  zip -q -j "$OUT/${fuzzer}_seed_corpus.zip" corpus/regressions/*.py corpus/patterns/*.py
  printf '[libfuzzer]\nmax_len = 1500\nmutate_depth = 1\nuse_counters = 0\n' >"$OUT/$fuzzer.options"
done
