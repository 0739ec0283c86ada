name: ClusterFuzzLite upkeep
on:
  schedule:
    - cron: "11 4 * * *"
  workflow_dispatch:
permissions: read-all
jobs:
  prune:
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
          mode: prune
          fuzz-seconds: 600
  coverage:
    runs-on: ubuntu-24.04
    steps:
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          language: c++
          github-token: ${{ secrets.GITHUB_TOKEN }}
          sanitizer: coverage
      - uses: google/clusterfuzzlite/actions/run_fuzzers@v1
        with:
          github-token: ${{ secrets.GITHUB_TOKEN }}
          sanitizer: coverage
          mode: coverage
          fuzz-seconds: 600
