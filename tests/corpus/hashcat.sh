#!/bin/bash
# Finds the five letters behind an MD5 sum that is made here. The digest is the sum and the word.
# shellcheck source=tests/corpus/common.sh
. "$(dirname "$0")/common.sh"

export HOME=$scratch XDG_DATA_HOME=$scratch/data XDG_CONFIG_HOME=$scratch/config
export XDG_CACHE_HOME=$cache
mkdir data config
sum=$(printf trace | digest)
run hashcat -m 0 -a 3 -O -D 1,2 -n 64 -u 64 --force --potfile-disable --restore-disable \
    --logfile-disable --hwmon-disable -o found "$sum" '?l?l?l?l?l'
expect '^OpenCL API'
grep -x "$sum:trace" found || fail "the word was not found"
