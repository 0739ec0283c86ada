name: ClusterFuzzLite on changes
on: pull_request
permissions: read-all
concurrency:
  group: cflite-${{ github.ref }}
  cancel-in-progress: true
jobs:
  code-change:
    runs-on: ubuntu-24.04
    steps:
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          language: c++
          github-token: ${{ secrets.GITHUB_TOKEN }}
          sanitizer: address
      - uses: google/clusterfuzzlite/actions/run_fuzzers@v1
        with:
          github-token: ${{ secrets.GITHUB_TOKEN }}
          sanitizer: address
          mode: code-change
          fuzz-seconds: 600
