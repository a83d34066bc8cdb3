#!/usr/bin/env bash
# Reads the same variables as dist_train.sh.
[ $# -ge 3 ] || { echo "usage: $0 CONFIG CHECKPOINT N [arguments of test.py]" >&2; exit 2; }
exec bash "$(dirname "$0")/launch.sh" test.py "$3" "$1" "$2" "${@:4}"
