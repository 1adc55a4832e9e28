#!/usr/bin/env python3
"""Writes the packages of a release, and their checksums."""

import argparse
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import deb
import linux
import windows
from release import CHECKOUT, TARGET, Release, write

KINDS = ("tar", "deb", "zip")


def build() -> Path:
    cargo = CHECKOUT / "scripts/dist/cargo"
    subprocess.check_call([cargo, "build", "--release", "--locked", "--package=cltape"], cwd=CHECKOUT)
    return TARGET / "dist-build/release/cltape"


def pack(release: Release, kinds: list[str], scratch: Path, folder: Path) -> list[Path]:
    prefix = linux.lay_out(release, scratch)
    packers = {
        "tar": lambda: linux.pack(release, prefix, folder),
        "deb": lambda: deb.pack(release, prefix, scratch, folder),
        "zip": lambda: windows.pack(release, windows.lay_out(release, scratch), folder),
    }
    return [packers[kind]() for kind in KINDS if kind in kinds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=KINDS, help="the packages to write")
    parser.add_argument("--binary", type=Path, help="a Linux cltape that scripts/dist/cargo built")
    parser.add_argument("--output", type=Path, default=TARGET / "dist", metavar="FOLDER")
    args = parser.parse_args()

    release = Release.of(args.binary.resolve() if args.binary else build())
    folder = args.output.resolve()
    # The packages' files and folders get their modes from it.
    os.umask(0o022)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        packages = pack(release, args.kinds, Path(scratch), folder)
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in packages)
    write(folder / "SHA256SUMS", "".join(sums))
    print(*packages, folder / "SHA256SUMS", sep="\n")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"dist: {error}") from None
