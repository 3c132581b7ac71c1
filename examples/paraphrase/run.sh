#!/usr/bin/env bash
# How a detector on the Hub holds up under rounds of paraphrase. Further settings go to `paraphrase build`.
#   examples/paraphrase/run.sh openai-community/roberta-base-openai-detector runs/paraphrase
set -euo pipefail
detector=$1 out=$2

rayrag paraphrase build demo --out "$out/texts" "${@:3}"
rayrag paraphrase evaluate "$out/texts" --detector "$detector" --out "$out/pairings"
rayrag evaluate "$out/texts/texts.parquet" --detector "$detector" --out "$out/groups" by=kind,round,length
rayrag report "$out/pairings" "$out/groups" "$out/texts" --out "$out/report"
