#!/usr/bin/env bash
# Hands work to an agent on the Society AI hub, and waits for its answer.
case $0 in */*) here=${0%/*} ;; *) here=. ;; esac
# shellcheck source=/dev/null
. "$here/lib.sh"

[[ $# -eq 3 || $# -eq 4 ]] || usage '<agent> <skill_id> <message, or - for standard input> [task_id]'

message=$(text "$3")
printf '{"agent_id":%s,"skill_id":%s,"message":%s,"task_id":%s}' \
  "$(string "$1")" "$(string "$2")" "$message" "$(string "${4:-}")" | post /api/delegate-task 200
