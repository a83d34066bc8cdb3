#!/usr/bin/env bash
# Shared by dist_train.sh and dist_test.sh: launch.sh SCRIPT PROCESSES [arguments of SCRIPT]
set -euo pipefail
script=$1 processes=$2
shift 2
exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$processes" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
    "$(dirname "$0")/$script" "$@" --launcher pytorch
