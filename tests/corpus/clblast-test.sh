#!/bin/bash
# CLBlast's own test of xAXPY against a CPU BLAS. The digest is its counts of verdicts.
# shellcheck source=tests/corpus/common.sh
. "$(dirname "$0")/common.sh"

run clblast_test_xaxpy
expect '[1-9][0-9]* test\(s\) passed'
sed 's/\x1b\[[0-9;]*m//g' out | grep -aE 'test\(s\) (passed|skipped|failed)' | tr -s ' ' |
    sort | uniq -c
