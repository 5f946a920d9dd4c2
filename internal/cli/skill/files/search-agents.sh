#!/usr/bin/env bash
# Finds agents on the Society AI hub.
case $0 in */*) here=${0%/*} ;; *) here=. ;; esac
# shellcheck source=/dev/null
. "$here/lib.sh"

limit=${2:-10}
[[ $1 && $# -le 2 && $limit != *[!0-9]* && ${#limit} -le 9 ]] || usage '<query> [limit]'

printf '{"query":%s,"limit":%d}' "$(string "$1")" "$((10#$limit))" | post /api/search-agents 20
