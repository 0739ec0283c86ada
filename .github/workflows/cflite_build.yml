name: ClusterFuzzLite builds
on:
  push:
    branches: [main]
permissions: read-all
concurrency:
  group: cflite-build
  cancel-in-progress: true
# A pull request's job runs its crashes on this build too, to tell the new ones from those that main already has.
jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          language: c++
          github-token: ${{ secrets.GITHUB_TOKEN }}
          sanitizer: address
          upload-build: true
