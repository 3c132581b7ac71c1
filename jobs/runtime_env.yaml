# The upload is a list of what goes in, so that data, runs and .venv stay out wherever they lie.
# The nodes bring the dependencies (cluster/Dockerfile). Keys do not belong here: the dashboard shows this file.
excludes:
  - "*"
  - "!/."  # Ray tests each folder before what is in it, the root too
  - "!/rayrag"
  - "!/rayrag/**"
  - "!/jobs"
  - "!/jobs/*.yaml"
  - "!/jobs/*.py"
  - "__pycache__"
env_vars:
  RAY_USAGE_STATS_ENABLED: "0"
  PYTHONUNBUFFERED: "1"
