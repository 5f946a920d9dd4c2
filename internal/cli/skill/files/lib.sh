# shellcheck shell=bash
# What the scripts share. It needs only curl and bash 3.2.

# Text is handled as bytes, so any alphabet passes through untouched.
LC_ALL=C

state_dir='' cert_file=''
# shellcheck source=/dev/null
. "${BASH_SOURCE[0]%/*}/local.sh"
state_dir=${SIDECLAW_STATE_DIR:-${state_dir:-${HOME:-}/.sideclaw}}

usage() {
  printf 'Usage: %s %s\n' "${0##*/}" "$1"
  exit 1
}

# first_line prints the first line of a file, if there is one.
first_line() {
  local line=''
  if [ -r "$1" ]; then read -r line <"$1"; fi
  printf '%s' "$line"
}

api_url() {
  local url port=${SOCIETY_AI_API_PORT:-}
  url=$(first_line "$state_dir/api-url")
  url=${url:-http${cert_file:+s}://127.0.0.1:19791}
  port=${port//[[:space:]]/}
  case $port in
    '' | 0 | *[!0-9]*) printf '%s' "$url" ;;
    *) printf '%s:%s' "${url%:*}" "$port" ;;
  esac
}

# quote copies its input as a JSON string. It works in pieces, because bash
# takes quadratic time to replace within a long one.
quote() {
  local piece more=1 code char escape backslash=$'\\'
  printf '"'
  while [ "$more" ]; do
    IFS= read -r -d '' -n 256 piece || more=''
    piece=${piece//"$backslash"/"$backslash$backslash"}
    piece=${piece//\"/"$backslash"\"}
    piece=${piece//$'\n'/"${backslash}n"}
    if [[ $piece == *[[:cntrl:]]* ]]; then
      for ((code = 1; code < 32; code++)); do
        printf -v escape '\\%03o' "$code"
        printf -v char '%b' "\\0${escape:1}"
        printf -v escape '\\u%04x' "$code"
        piece=${piece//"$char"/"$escape"}
      done
    fi
    printf '%s' "$piece"
  done
  printf '"'
}

# string prints its argument as a JSON string.
string() { printf '%s' "$1" | quote; }

# text is string, except that "-" stands for standard input.
text() { if [ "$1" = - ]; then quote; else string "$1"; fi; }

# curl_settings keeps the token out of curl's arguments, which any user can list.
curl_settings() {
  local token
  token=${SIDECLAW_TOKEN:-$(first_line "$state_dir/agent-token")}
  if [ "$token" ]; then printf 'header = "Authorization: Bearer %s"\n' "$token"; fi
}

# post PATH SECONDS sends its input and prints the answer.
post() {
  local url answer
  url=$(api_url)
  answer=$(curl -q --silent --show-error --globoff --noproxy '*' --max-time "$2" ${cert_file:+--cacert "$cert_file"} \
    --config <(curl_settings) --header 'Content-Type: application/json' --data-binary @- \
    --write-out '%{http_code}' "$url$1") || {
    printf 'No answer from sideclaw at %s. Ask your owner to run: sideclaw doctor\n' "$url" >&2
    return 1
  }
  printf '%s\n' "${answer:0:${#answer}-3}"
  [ "${answer:${#answer}-3}" = 200 ]
}
