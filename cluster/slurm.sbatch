#!/bin/bash
# Runs a job on Ray, over the nodes of a Slurm allocation. From an environment that has vidray:
#
#   sbatch --nodes 8 --gpus-per-node 4 --cpus-per-task 64 --mem 192G cluster/slurm.sbatch /data/videos --output /data/set
#
# What follows the script's name goes to `vidray run`. A job that is preempted, loses a node or is about to run out of
# time is queued again, and goes on where it was.
#SBATCH --job-name=vidray
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=48G
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@90
#SBATCH --open-mode=append
set -euo pipefail

if [[ " $* " == *" --overwrite "* ]]; then
  echo "With --overwrite, each return to the queue would erase the finished work. Name another --output." >&2
  exit 2
fi

queue_again() {
  echo "The time is nearly up, so the job is queued again." >&2
  if [ -n "${driver:-}" ]; then
    kill "$driver"
    wait "$driver" || true
  fi
  scontrol requeue "$SLURM_JOB_ID"
  exit 1
}
trap queue_again USR1

# Other users can reach these nodes. Without a token, they could run code in this Ray.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export PORT=$((20000 + SLURM_JOB_ID % 10000))  # another job may have a head on the same node
export HEAD=$(python -c 'import ray; print(ray.util.get_node_ip_address())')

# This script runs on the allocation's first node. Slurm ends Ray with the job; `ray stop` would end other jobs' too.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" bash -c '
  role=(--address="$HEAD:$PORT")
  if [ "$SLURM_NODEID" = 0 ]; then
    role=(--head --node-ip-address="$HEAD" --port="$PORT" --include-dashboard=false)
    role+=(--temp-dir="/tmp/ray-$UID-$SLURM_JOB_ID")
  fi
  # Left to itself, Ray would count the cores and the memory of the whole machine.
  exec ray start "${role[@]}" --block --num-cpus="$SLURM_CPUS_PER_TASK" \
    --object-store-memory=$((SLURM_MEM_PER_NODE * 2**20 / 10)) >/dev/null
' &

python - <<'END'
import os, time, ray

ray.init(f"{os.environ['HEAD']}:{os.environ['PORT']}", logging_level="ERROR")
deadline = time.monotonic() + 120  # a node that is later joins the running job
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]) and time.monotonic() < deadline:
    time.sleep(1)
END

# In the background, since bash handles a signal only between commands.
python -m vidray run --address "$HEAD:$PORT" "$@" &
driver=$!
wait "$driver"
