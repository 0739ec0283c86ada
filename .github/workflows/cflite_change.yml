name: ClusterFuzzLite on changes
on: pull_request
permissions: read-all
concurrency:
  group: cflite-${{ github.ref }}
  cancel-in-progress: true
# Each job checks out first, because the actions read the system to run on from the workspace's project.yaml.
jobs:
  code-change:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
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
