"""The Debian package: the archive's files under /usr, with what Debian's policy adds."""

import gzip
import hashlib
import os
import shutil
from email.utils import format_datetime
from pathlib import Path

from linux import SHIM
from release import CHECKOUT, Release, files_in, output_of, write

# The tested one first.
CLANG_VERSIONS = (15, 16, 17, 18, 19, 20, 21)

DESCRIPTION = """\
record, replay and analyze OpenCL programs
 cltape records an unmodified OpenCL program into one file. From that file it
 names the cause of a failure, reruns the work on any other device, and cuts a
 small C test case for a driver's vendor."""

COPYRIGHT = """\
cltape is licensed under the MIT License, which follows, or under the Apache
License, Version 2.0, in /usr/share/common-licenses/Apache-2.0, as you choose.
LICENSE-THIRD-PARTY and LICENSE-RUST.html cover the libraries that it holds.

"""


def pack(release: Release, prefix: Path, scratch: Path, folder: Path) -> Path:
    root = scratch / "deb"
    usr = shutil.copytree(prefix, root / "usr", symlinks=True)
    (root / "DEBIAN").mkdir()
    follow_policy(release, usr)
    architecture = output_of("dpkg", "--print-architecture")
    files = files_in(usr)
    recommended = [
        "ocl-icd-libopencl1 | libopencl1",
        " | ".join(f"clang-{version}" for version in CLANG_VERSIONS),
        " | ".join(f"libclang1-{version}" for version in CLANG_VERSIONS),
        " | ".join(f"libclang-common-{version}-dev" for version in CLANG_VERSIONS),
    ]
    control = {
        "Package": "cltape",
        "Version": release.version,
        "Architecture": architecture,
        "Maintainer": maintainer(),
        "Installed-Size": sum(file.stat().st_size // 1024 + 1 for file in files),
        "Depends": needed_libraries([usr / "bin/cltape", usr / SHIM], scratch),
        "Recommends": ", ".join(recommended),
        "Suggests": "opencl-icd",
        "Section": "devel",
        "Priority": "optional",
        "Description": DESCRIPTION,
    }
    write(root / "DEBIAN/control", "".join(f"{key}: {value}\n" for key, value in control.items()))
    sums = (f"{hashlib.md5(f.read_bytes()).hexdigest()}  {f.relative_to(root)}\n" for f in files)
    write(root / "DEBIAN/md5sums", "".join(sums))

    path = folder / f"cltape_{release.version}_{architecture}.deb"
    date = f"SOURCE_DATE_EPOCH={release.date.timestamp():.0f}"
    output_of("env", date, "dpkg-deb", "--root-owner-group", "-Zxz", "--build", root, path)
    return path


def follow_policy(release: Release, usr: Path) -> None:
    (usr / "share/zsh/site-functions").rename(usr / "share/zsh/vendor-completions")
    documents = usr / "share/doc/cltape"
    write(documents / "copyright", COPYRIGHT + (CHECKOUT / "LICENSE-MIT").read_text())
    write(
        documents / "changelog",
        f"cltape ({release.version}) unstable; urgency=medium\n\n"
        f"  * Release {release.version}.\n\n"
        f" -- {maintainer()}  {format_datetime(release.date)}\n",
    )
    for file in [documents / "changelog", *files_in(usr / "share/man")]:
        write(file.with_name(f"{file.name}.gz"), gzip.compress(file.read_bytes(), mtime=0))
        file.unlink()


def maintainer() -> str:
    """As Debian's own tools name them, or else the author of the last commit."""
    name = os.environ.get("DEBFULLNAME") or output_of("git", "log", "-1", "--format=%an")
    address = os.environ.get("DEBEMAIL") or output_of("git", "log", "-1", "--format=%ae")
    return f"{name} <{address}>"


def needed_libraries(binaries: list[Path], scratch: Path) -> str:
    """Each with the oldest version that has all symbols in use."""
    # The tool wants to stand in a source package.
    write(scratch / "debian/control", "")
    found = output_of("dpkg-shlibdeps", "-O", *binaries, cwd=scratch)
    return found.removeprefix("shlibs:Depends=")
