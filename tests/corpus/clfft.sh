#!/bin/bash
# A 2D transform, whose result the client checks. The digest is its verdict.
# shellcheck source=tests/corpus/common.sh
. "$(dirname "$0")/common.sh"

run clFFT-client -c -x 64 -y 32 -b 2
expect PASS
grep -a PASS out | tr -d '\t*'
