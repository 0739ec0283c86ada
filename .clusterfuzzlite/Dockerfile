FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
RUN apt-get update && apt-get install -y --no-install-recommends ninja-build g++ libopenblas-dev libfmt-dev \
    nlohmann-json3-dev libcli11-dev librapidcheck-dev libtomlplusplus-dev libdw-dev zip
COPY . $SRC/leakloop
WORKDIR $SRC/leakloop
COPY .clusterfuzzlite/build.sh $SRC/
