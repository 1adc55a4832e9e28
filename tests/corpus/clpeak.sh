#!/bin/bash
# A benchmark, so the digest is its result lines without their numbers. CLPEAK_TESTS picks others.
# shellcheck source=tests/corpus/common.sh
. "$(dirname "$0")/common.sh"

read -ra tests <<< "${CLPEAK_TESTS:---kernel-latency}"
run clpeak -p 0 -d 0 "${tests[@]}"
grep -E ': [0-9.]+( us)?$' out | grep -Ev 'Compute units|Driver' |
    sed -E 's/: [0-9.]+/: N/; s/ +/ /g' || fail "no result"
