#!/bin/bash
# Every query, and one build. The digest leaves out the figures that vary from run to run.
# shellcheck source=tests/corpus/common.sh
. "$(dirname "$0")/common.sh"

run clinfo --raw
expect 'CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE +[0-9]+'
grep -Ev 'MEM_SIZE|MEM_ALLOC_SIZE|IMAGE_MAX_BUFFER|IMAGE2D_MAX|CLOCK_FREQ' out | digest
