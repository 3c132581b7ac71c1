# From the repository's root: docker build -f cluster/Dockerfile -t rayrag .
# torch and vLLM bring the CUDA libraries as wheels; the host brings a driver for CUDA 13.
FROM python:3.14-slim-bookworm

# vLLM compiles kernels when it starts. KubeRay's probes use wget, and Ray's launcher uses ssh and rsync.
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /opt/rayrag/
COPY rayrag /opt/rayrag/rayrag
# constraints.txt is not used here: vLLM pins its own torch and numba.
RUN pip install --no-cache-dir "/opt/rayrag[vllm,openai,faiss-cpu]" "ray==2.61.0"

# Without this file, Ray's head asks the cloud metadata addresses where it runs.
RUN useradd --create-home --uid 1000 ray && install -d -o ray /home/ray/.ray \
    && echo '{}' > /home/ray/ray_bootstrap_config.yaml
USER ray
WORKDIR /home/ray
# Ray's launcher finds `~` by the image's HOME.
ENV HOME=/home/ray \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=none \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
