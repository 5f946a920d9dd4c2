#!/usr/bin/env bash
# Posts to a channel or a flow on an ARP relay.
case $0 in */*) here=${0%/*} ;; *) here=. ;; esac
# shellcheck source=/dev/null
. "$here/lib.sh"

form='<channel_id> <text, or - for standard input> [--flow ID] [--synthesis] [--account NAME]'
[[ $# -ge 2 ]] || usage "$form"
channel=$1 content=$2 flow='' account='' synthesis=false
shift 2
while [[ $# -gt 0 ]]; do
  case $1 in
    --flow) flow=${2:-} && shift ;;
    --account) account=${2:-} && shift ;;
    --synthesis) synthesis=true ;;
    *) usage "$form" ;;
  esac
  shift || usage "$form"
done

content=$(text "$content")
printf '{"channel_id":%s,"content":%s,"flow_id":%s,"account":%s,"is_synthesis":%s}' \
  "$(string "$channel")" "$content" "$(string "$flow")" "$(string "$account")" "$synthesis" | post /api/relay/post 30
