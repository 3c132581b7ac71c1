#!/usr/bin/env bash
# Adds compression.py to a finished run as one more arm.
#   examples/add_detector/run.sh runs/demo
set -euo pipefail
run=$1 detector=${1%/}-compression
corpus=${2:-$run/index}

# Its score has no natural threshold, so one is set on the human corpus.
rayrag calibrate "$corpus" --detector "$(dirname "$0")/compression.py:score" --fpr 0.03 --out "$detector" \
  calibration.max_texts=500

# The finished arms stay, and whatever the new arm shares with them is not computed again.
rayrag run "$run/config.yaml" --out "$run" arms=compression detectors.compression.model="$detector"
