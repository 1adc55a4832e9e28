#!/bin/sh
# Records the traces of this folder again: each founding case, and its corrected twin.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
cargo build --quiet --manifest-path "$root/Cargo.toml" --package cltape
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
make --silent -C "$root/kernels" BUILD="$scratch"

# A trace holds the command line and the drivers' variables, so both name only relative paths.
cd "$scratch"
mkdir pocl faulty
cp /etc/OpenCL/vendors/pocl.icd pocl/
echo ./libceiling.so >faulty/ceiling.icd

# record PROGRAM [VARIABLE=VALUE…]
record() {
    program=$1
    shift
    set -- env -i PATH=/usr/bin:/bin HOME="$scratch" OCL_ICD_VENDORS=./pocl POCL_MEMORY_LIMIT=1 "$@" \
        "${CARGO_TARGET_DIR:-$root/target}/debug/cltape" record
    # Two of the faulty programs fail, as they should.
    "$@" -o "$root/traces/$program.cltape" -- "./$program" || true
    "$@" -o "$root/traces/$program.fixed.cltape" -- "./$program" --fixed
}

record two_processes
record first_gpu POCL_DEVICES="pthread pthread"
record ceiling OCL_ICD_VENDORS=./faulty
record apu_limit
record private_array
chmod 644 "$root"/traces/*.cltape
