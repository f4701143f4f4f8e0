#!/usr/bin/env bash
# A head without cores or GPUs, and one worker node, on this machine. Ctrl-C stops both, and no other Ray.
#   cluster/local.sh [OPTIONS OF THE WORKER NODE'S `ray start`...]
set -euo pipefail
port=${PORT:-6379} dashboard_port=${DASHBOARD_PORT:-8265}
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0  # listen on loopback alone
start=("${PYTHON:-python3}" -m ray.scripts.scripts start --block --disable-usage-stats --node-ip-address 127.0.0.1)
start+=(--object-store-memory 300000000 --dashboard-agent-listen-port 0 --min-worker-port 0 --max-worker-port 0)
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT

"${start[@]}" --head --port "$port" --dashboard-port "$dashboard_port" --num-cpus 0 --num-gpus 0 \
  --ray-client-server-port "$((port + 1))" &
until (: <"/dev/tcp/127.0.0.1/$dashboard_port") 2>/dev/null; do
  kill -0 $!
  sleep 0.5
done
"${start[@]}" --address "127.0.0.1:$port" "$@" &
echo "Submit jobs to http://127.0.0.1:$dashboard_port"
wait
