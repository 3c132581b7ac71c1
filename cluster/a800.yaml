# For Ray's cluster launcher, on machines of your own with 80 GB cards (A800, A100, H100).
# Fill in the addresses and the user, build cluster/Dockerfile on each machine, and mount /shared on all of them.
#   mkdir -p ~/.ray && (umask 077; openssl rand -hex 32 > ~/.ray/auth_token)    # once, if there is no token yet
#   ray up cluster/a800.yaml --disable-usage-stats
#   ray dashboard cluster/a800.yaml                                              # an SSH tunnel to the dashboard
#   jobs/submit.sh run paper --out /shared/runs/paper
cluster_name: rayrag

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11]
auth:
  # The token and /shared belong to this user, and the image runs as uid 1000: the two must be the same.
  ssh_user: ubuntu
  # The head gets a copy, to start the workers.
  ssh_private_key: ~/.ssh/rayrag
min_workers: 1
max_workers: 1

docker:
  image: rayrag
  container_name: rayrag
  pull_before_run: false
  run_options:
    - --gpus=all
    - --ulimit=nofile=65536:65536
    - --volume=/shared:/shared
    - --env=HF_HOME=/shared/huggingface
    - --env=RAYRAG_CACHE=/shared/cache
    # HF_TOKEN=... and OPENAI_API_KEY=..., readable by the SSH user alone.
    - --env-file=/shared/rayrag.env

file_mounts:
  "~/.ray/auth_token": "~/.ray/auth_token"

# The dashboard stays on the head's loopback.
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
