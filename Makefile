# make demo          record two faulty programs, name their faults, and confirm the fixes
# make test          the tests that Debian's packages suffice for
# make test-all      those and the slow rest: all of tests/corpus/, and two more drivers
# make test-windows  cltape.exe under Wine; also lints for Windows, and checks for aarch64 Linux
# make dist          the archive, the .deb and the Windows zip, or only PACKAGES="tar deb"
# make test-dist     install by cargo, archive and .deb, and use each
# make lint          formatting, lints, and a check with the oldest Rust that is promised
# make bench         the figures of docs/reference/performance.md, or only PARTS="set-arg data"
#
# Each first installs what it needs and is missing: Debian packages, and the rest under target/.

CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
TOOLS := $(TARGET)/tools
SCRIPTS := .ci/run tests/fuzz/run traces/record.sh $(wildcard tests/corpus/*.sh) $(shell grep -rl '^.!/bin/.*sh' scripts)

# Set any of these to use what you have. Each is installed only where it has its default.
LINTERS ?= $(TOOLS)/linters/bin
export PYOPENCL_WHEEL_PYTHON ?= $(TOOLS)/wheel/bin/python
export POCL7_PREFIX ?= $(TOOLS)/pocl7
export INTEL_OPENCL_PREFIX ?= $(TOOLS)/intel
install_for = $(if $(filter $(TOOLS)/%,$1),@scripts/install-tool $2)

.PHONY: build demo test test-all lint bench

build:
	@scripts/install-packages build
	@$(CARGO) build --release --locked --package cltape

demo:
	@scripts/install-packages demo
	@$(CARGO) build --profile demo --locked --package cltape
	@$(MAKE) --silent -C kernels BUILD=$(TARGET)/demo/run \
		$(addprefix $(TARGET)/demo/run/,private_array run_kernels)
	@cp kernels/examples/smooth.cl $(TARGET)/demo/run
	@scripts/demo $(TARGET)/demo/cltape $(TARGET)/demo/run

test:
	@scripts/install-packages test
	$(CARGO) test --workspace --locked

test-all:
	@scripts/install-packages test-all
	$(call install_for,$(PYOPENCL_WHEEL_PYTHON),venv $(TOOLS)/wheel pyopencl==2026.1.5 mako)
	$(call install_for,$(POCL7_PREFIX),conda $(TOOLS)/pocl7 pocl-cpu=7.1)
	$(call install_for,$(INTEL_OPENCL_PREFIX),conda $(TOOLS)/intel intel-opencl-rt=2026.2)
	$(CARGO) test --workspace --locked --features cltape/slow-tests

lint:
	@scripts/install-packages lint
	$(call install_for,$(LINTERS),venv $(TOOLS)/linters ruff==0.17.8 mypy==2.5.0)
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --all-features --locked -- --deny warnings
	shellcheck $(SCRIPTS)
	$(LINTERS)/ruff format --check --quiet
	$(LINTERS)/ruff check --quiet
	$(LINTERS)/mypy --strict --cache-dir $(TARGET)/mypy scripts
	scripts/check-oldest-rust

bench:
	@scripts/install-packages bench
	$(call install_for,$(PYOPENCL_WHEEL_PYTHON),venv $(TOOLS)/wheel pyopencl==2026.1.5 mako)
	@$(CARGO) build --release --locked --bin cltape --example hash_speed
	@$(MAKE) --silent -C kernels BUILD=$(TARGET)/bench $(addprefix $(TARGET)/bench/,set_arg load repeats run_kernels slow)
	@PATH="$(TARGET)/release:$(TARGET)/release/examples:$(TARGET)/bench:$$PATH" \
		scripts/bench/bench.py $(PARTS)

.PHONY: test-windows
WINDOWS := x86_64-pc-windows-gnu

# These tests move little data, so optimizing cltape.exe would take longer than it saves.
test-windows:
	@scripts/install-packages wine
	scripts/cross $(WINDOWS) build --locked --package cltape --config profile.dev.opt-level=0
	$(CARGO) test --workspace --locked --features cltape/windows-tests --test windows
	scripts/cross $(WINDOWS) clippy --workspace --exclude cltape-fuzz --locked -- --deny warnings
	scripts/cross aarch64-unknown-linux-gnu check --workspace --locked

.PHONY: dist test-dist
PACKAGES ?= tar deb zip

dist:
	@scripts/install-packages dist
	@scripts/dist/dist.py $(PACKAGES)

test-dist:
	@scripts/install-packages test-dist
	scripts/dist/test
