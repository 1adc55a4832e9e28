"""The zip for Windows, cross-built with MinGW."""

import os
import subprocess
import zipfile
from pathlib import Path

from licences import write_third_party
from release import CHECKOUT, TARGET, Release, copy_binary, copy_documents, files_in, write

TRIPLE = "x86_64-pc-windows-gnu"
# MinGW's start-up code is linked in.
MINGW_NOTICES = Path("/usr/share/doc/mingw-w64-common/copyright")


def build() -> tuple[Path, Path]:
    """Returns the binary, and the library that it embeds."""
    subprocess.check_call(
        [CHECKOUT / "scripts/cross", TRIPLE, "build", "--release", "--locked", "--package=cltape"],
        cwd=CHECKOUT,
        env=os.environ | {"CARGO": str(CHECKOUT / "scripts/dist/cargo")},
    )
    built = TARGET / "dist-build"
    return built / TRIPLE / "release/cltape.exe", built / "embedded" / TRIPLE / "shim/cltape_shim.dll"


def lay_out(release: Release, scratch: Path) -> Path:
    tree = scratch / f"cltape-{release.version}-x86_64-windows"
    binary, shim = build()
    copy_binary(binary, tree / "cltape.exe", 0o755)
    # Beside cltape.exe, it would take the place of the system's loader in `replay`.
    copy_binary(shim, tree / "shim/OpenCL.dll", 0o755)
    write(tree / "completions/cltape.ps1", release.completions("powershell"))
    copy_documents(tree)
    write_third_party(tree, TRIPLE)
    write(tree / "LICENSE-MINGW", MINGW_NOTICES.read_bytes())
    return tree


def pack(release: Release, tree: Path, folder: Path) -> Path:
    path = folder / f"{tree.name}.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for file in files_in(tree):
            member = zipfile.ZipInfo.from_file(file, file.relative_to(tree.parent))
            member.date_time = release.date.timetuple()[:6]
            archive.writestr(member, file.read_bytes(), zipfile.ZIP_DEFLATED, 9)
    return path
