#!/usr/bin/env bash
# Reads GPUS (tasks in all), GPUS_PER_NODE, CPUS_PER_TASK, SRUN_ARGS, PORT and PYTHON. GRES= asks for no GPU.
set -euo pipefail
[ $# -ge 4 ] || { echo "usage: $0 PARTITION JOB_NAME CONFIG WORK_DIR [arguments of train.py]" >&2; exit 2; }
per_node=${GPUS_PER_NODE:-8}
gres=${GRES-gpu:$per_node}
read -ra extra <<<"${SRUN_ARGS:-}"
export MASTER_PORT=${PORT:-${MASTER_PORT:-29500}}
# The first node is known only inside the job.
task='export MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_NODELIST" | head -n 1)}; exec "$@"'
exec srun --partition="$1" --job-name="$2" ${gres:+--gres="$gres"} --ntasks="${GPUS:-8}" \
    --ntasks-per-node="$per_node" --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 "${extra[@]}" \
    bash -c "$task" task "${PYTHON:-python}" -u "$(dirname "$0")/train.py" "$3" --work-dir "$4" "${@:5}" --launcher slurm
