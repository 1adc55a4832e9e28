#!/bin/bash
# Six of piglit's tests, each a process of its own. The digest is their verdicts.
# shellcheck source=tests/corpus/common.sh
. "$(dirname "$0")/common.sh"

PIGLIT_SOURCE_DIR=/usr/lib/$(uname -m)-linux-gnu/piglit
export PIGLIT_SOURCE_DIR
# Untold, piglit runs on every platform, and fails on one that has no device.
export PIGLIT_CL_PLATFORM=${PIGLIT_CL_PLATFORM-Portable}
[ -n "$PIGLIT_CL_PLATFORM" ] || unset PIGLIT_CL_PLATFORM

passes() {
    run "$PIGLIT_SOURCE_DIR/bin/$1" "${@:2}"
    tail -n 1 out | grep -q '"result": "pass"' || fail "$1 did not pass"
    echo "$1 pass"
}

passes cl-api-enqueue-copy-buffer-rect
passes cl-api-enqueue-map-buffer
passes cl-api-link-program
passes cl-custom-buffer-flags
passes cl-custom-run-simple-kernel
passes cl-program-tester "$PIGLIT_SOURCE_DIR/tests/cl/program/execute/get-global-id.cl"
