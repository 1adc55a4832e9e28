#!/bin/sh
# Records the traces of this folder again: each founding case, and its corrected twin.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
cargo build --quiet --manifest-path "$root/Cargo.toml" --package cltape
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
make --silent -C "$root/kernels" BUILD="$scratch"

# A trace holds the command line, the drivers' variables and the program's path from the trace's
# folder, so all of those stay relative. It also holds the host's name, which a namespace replaces.
cd "$scratch"
mkdir pocl faulty
cp /etc/OpenCL/vendors/pocl.icd pocl/
echo ./libceiling.so >faulty/ceiling.icd

# record PROGRAM [VARIABLE=VALUE…]
record() {
    program=$1
    shift
    set -- unshare --map-root-user --uts sh -c 'hostname demo && exec "$@"' sh \
        env -i PATH=/usr/bin:/bin HOME="$scratch" OCL_ICD_VENDORS=./pocl POCL_MEMORY_LIMIT=1 "$@" \
        "${CARGO_TARGET_DIR:-$root/target}/debug/cltape" record
    # Two of the faulty programs fail, as they should.
    "$@" -o "$program.cltape" -- "./$program" || true
    "$@" -o "$program.fixed.cltape" -- "./$program" --fixed
}

record two_processes
record first_gpu POCL_DEVICES="pthread pthread"
record ceiling OCL_ICD_VENDORS=./faulty
record apu_limit
record private_array
install -m 644 ./*.cltape "$root/traces"
