name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      # Debian 12, whose drivers the tests expect. Its rustup adds the targets that they build for.
      image: rust:1.95-bookworm
      # The tests kill process trees, whose orphans somebody must reap, and run strace and Chromium.
      options: --init --cap-add=SYS_PTRACE --shm-size=1g
    steps:
      - uses: actions/checkout@v5
      - name: Trust the checkout, which belongs to the runner's user
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
