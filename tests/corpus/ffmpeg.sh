#!/bin/bash
# Five frames through five OpenCL filters. The digest covers every frame.
# shellcheck source=tests/corpus/common.sh
. "$(dirname "$0")/common.sh"

filters=unsharp_opencl,avgblur_opencl=2,nlmeans_opencl=s=2:p=3:r=5,sobel_opencl,transpose_opencl
run ffmpeg -nostdin -v error -init_hw_device opencl=o:0.0 -filter_hw_device o \
    -f lavfi -i testsrc=s=128x96:r=5:d=1 \
    -vf "format=yuv420p,hwupload,$filters,hwdownload,format=yuv420p" -f framemd5 -
[ "$(grep -vc '^#' out)" = 5 ] || fail "expected five frames"
grep -v '^#' out | digest
