#!/bin/bash
# See opencv_filters.py.
# shellcheck source=tests/corpus/common.sh
. "$(dirname "$0")/common.sh"

export OPENCV_OPENCL_DEVICE=${OPENCV_OPENCL_DEVICE:-:CPU:0} OPENCV_OPENCL_RAISE_ERROR=1
export OPENCV_OPENCL_CACHE_DIR=$cache/opencv
mkdir -p "$OPENCV_OPENCL_CACHE_DIR"
run /usr/bin/python3 "$corpus/opencv_filters.py"
[ -n "$(find "$OPENCV_OPENCL_CACHE_DIR" -name '*.bin')" ] || fail "OpenCV built no kernel"
cat out
