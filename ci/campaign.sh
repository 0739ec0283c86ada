#!/usr/bin/env bash
# The steps of a sharded campaign. Everything goes under campaign/, and ci/muted.txt lists the known findings.
#
#   ci/campaign.sh shard NAME SECONDS [OPTION...]   fuzzes on a copy of campaign/corpus, in campaign/shards/NAME
#   ci/campaign.sh merge                            merges the shards into campaign/corpus, and prunes that
#   ci/campaign.sh pytorch SECONDS                  fuzzes PyTorch's latest release, in campaign/pytorch
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

summary=${GITHUB_STEP_SUMMARY:-campaign/summary.md}
mkdir -p campaign/corpus
case ${1:-} in
  shard)
    shard=campaign/shards/${2:?a shard needs a name}
    mkdir -p "$shard"
    cp -rT campaign/corpus "$shard/corpus"
    ./leakloop fuzz --time "${3:?a shard needs its seconds}" --jobs "$(nproc)" --corpus "$shard/corpus" \
      --out "$shard/findings" --mute ci/muted.txt --junit "$shard/junit.xml" --summary "$summary" "${@:4}"
    ;;
  merge)
    ./leakloop corpus merge campaign/corpus campaign/shards/*/corpus
    ./leakloop corpus prune campaign/corpus
    ./leakloop corpus stats campaign/corpus
    ./leakloop replay campaign/corpus --mute ci/muted.txt --summary "$summary"
    ;;
  pytorch)
    python3 -m venv campaign/python
    campaign/python/bin/pip install --quiet --upgrade torch numpy
    ./leakloop fuzz --target torch --python campaign/python/bin/python --time "${2:?it needs its seconds}" \
      --jobs "$(nproc)" --out campaign/pytorch --mute corpus/pytorch/known.txt --summary "$summary"
    ;;
  *)
    sed -n '2,6s/^# \?//p' ci/campaign.sh >&2
    exit 2
    ;;
esac
