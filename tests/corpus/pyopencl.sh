#!/bin/bash
# See pyopencl_tour.py. PYTHON names another interpreter than that of the system.
# shellcheck source=tests/corpus/common.sh
. "$(dirname "$0")/common.sh"

export XDG_CACHE_HOME=$cache
# After a miss in its cache, PyOpenCL adds a random word to the source, which defeats PoCL's cache.
[ -n "${CORPUS_CACHE:-}" ] || export PYOPENCL_NO_CACHE=1
run "${PYTHON:-/usr/bin/python3}" "$corpus/pyopencl_tour.py"
cat out
