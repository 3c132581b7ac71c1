#!/usr/bin/env bash
# From a folder of human-written documents to a filter in a LangChain retriever. Further settings go to `fit`.
#   examples/protect/run.sh documents/ runs/protect "who founded the city"
set -euo pipefail
documents=$1 out=$2 query=$3 port=${PORT:-8000}

rayrag fit "$documents" --out "$out/detector" preset=cpu "${@:4}"
rayrag scan "$documents" --detector "$out/detector" --out "$out/scan" split=true

rayrag serve --detector "$out/detector" --port "$port" &
server=$!
trap 'kill "$server"; wait "$server"' EXIT
until curl --silent --fail --noproxy 127.0.0.1 --output /dev/null "http://127.0.0.1:$port/health"; do
  kill -0 "$server"
  sleep 1
done
python "$(dirname "$0")/retrieve.py" "$documents" "http://127.0.0.1:$port" "$query"
