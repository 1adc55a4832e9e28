#!/bin/bash
# pyopencl.sh on the wheel from PyPI, which brings a loader of its own under another name.
set -euo pipefail

export PYTHON=${PYOPENCL_WHEEL_PYTHON:?must be the python of a venv with pyopencl and mako}
exec "$(dirname "$0")/pyopencl.sh"
