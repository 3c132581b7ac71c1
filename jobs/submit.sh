#!/usr/bin/env bash
# Submits this checkout to a Ray cluster, and follows the job's log. The arguments are those of `rayrag`:
#   jobs/submit.sh run paper --out s3://bucket/runs/paper
# RAY_API_SERVER_ADDRESS names the dashboard, by default a tunnel's end on this machine.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [ -x "$root/.venv/bin/ray" ]; then ray=$root/.venv/bin/ray; else ray=ray; fi

exec "$ray" job submit \
  --address "${RAY_API_SERVER_ADDRESS:-http://127.0.0.1:8265}" \
  --runtime-env "$root/jobs/runtime_env.yaml" \
  --working-dir "$root" \
  -- python -m rayrag "$@"
