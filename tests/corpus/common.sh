# shellcheck shell=bash
# Sourced first by each script, which then runs in an empty folder that is deleted at its end.
set -euo pipefail

# shellcheck disable=SC2034 # for the scripts
corpus=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Where the program keeps its compiled kernels.
cache=$(realpath --canonicalize-missing "${CORPUS_CACHE:-$scratch/cache}")
mkdir -p "$cache"
cd "$scratch"

# PoCL's own cache stays where it is when a script moves the program's.
export POCL_CACHE_DIR=${POCL_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/pocl/kcache}

fail() {
    tail -n 30 log >&2
    echo "$0: $*" >&2
    exit 1
}

# run COMMAND...: its stdout goes to the file `out`, and with its stderr to `log`.
run() {
    local status=0
    timeout --foreground "${CORPUS_TIMEOUT:-300}" "$@" < /dev/null > out 2> log || status=$?
    cat out >> log
    [ "$status" = 0 ] || fail "$1 gave status $status"
}

# expect PATTERN: the last command must have printed it.
expect() {
    grep --text --quiet --extended-regexp "$1" log || fail "expected \"$1\""
}

digest() {
    md5sum | cut -d ' ' -f 1
}
