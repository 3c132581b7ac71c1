#!/usr/bin/env bash
# Starts Ray on a Slurm allocation and runs rayrag on it. Activate the environment first; all nodes must see it.
#   rayrag plan paper-open fetch=true      # on the login node, if the compute nodes have no internet
#   sbatch cluster/slurm.sh run paper-open --out /shared/runs/paper-open
#SBATCH --job-name=rayrag
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --gpus-per-node=4
#SBATCH --mem=192G
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail

# A token for this job alone. srun hands the environment to every node.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=none
token_file=~/.ray/slurm-$SLURM_JOB_ID.token
(umask 077 && mkdir -p ~/.ray && echo "$RAY_AUTH_TOKEN" > "$token_file")
trap 'rm -f "$token_file"' EXIT
echo "The dashboard and the metrics want the token in $token_file"
# Without this file, Ray's head asks the cloud metadata addresses where it runs.
[ -e ~/ray_bootstrap_config.yaml ] || echo '{}' > ~/ray_bootstrap_config.yaml

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head_ip=$(getent ahostsv4 "${nodes[0]}" | awk '$1 !~ /^127\./ && !found++ {print $1}')
head_ip=${head_ip:-$(hostname -I | awk '{print $1}')}
port=$((20000 + SLURM_JOB_ID % 10000))
export RAY_ADDRESS=$head_ip:$port

on() { srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --overlap --nodelist="$1" "${@:2}"; }

on "${nodes[0]}" ray start --block --head --node-ip-address="$head_ip" --port="$port" \
  --dashboard-host=127.0.0.1 --num-cpus="$SLURM_CPUS_PER_TASK" --disable-usage-stats &
for node in "${nodes[@]:1}"; do
  on "$node" ray start --block --address="$RAY_ADDRESS" --num-cpus="$SLURM_CPUS_PER_TASK" --disable-usage-stats &
done

# Models are placed on the nodes that are there when the run starts, so wait for all of them.
count='import ray; ray.init(logging_level="ERROR"); print(sum(node["Alive"] for node in ray.nodes()))'
deadline=$((SECONDS + 600))
until [ "$(python -c "$count" 2>/dev/null)" = "${#nodes[@]}" ]; do
  if [ "$SECONDS" -gt "$deadline" ]; then
    echo "Ray did not come up on all ${#nodes[@]} nodes" >&2
    exit 1
  fi
  sleep 5
done

python -m rayrag "$@"
