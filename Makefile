# make demo    record a faulty program, name its fault, and replay its corrected twin
# make test    all tests
# make lint    formatting and lints
#
# Each first installs the Debian packages that it needs and that are missing.

CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
SCRIPTS := .ci/run traces/record.sh $(wildcard scripts/*)

.PHONY: build demo test lint

build:
	@scripts/install-packages build
	@$(CARGO) build --release --locked

demo:
	@scripts/install-packages demo
	@$(CARGO) build --release --locked
	@$(MAKE) --silent -C kernels BUILD=$(TARGET)/demo $(TARGET)/demo/private_array
	@scripts/demo $(TARGET)/release/cltape $(TARGET)/demo

test:
	@scripts/install-packages test
	$(CARGO) test --workspace --locked

lint:
	@scripts/install-packages lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- --deny warnings
	shellcheck $(SCRIPTS)
