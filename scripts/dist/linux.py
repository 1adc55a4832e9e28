"""The archive for Linux, which is laid out as a prefix such as /usr/local."""

import gzip
import platform
import subprocess
import tarfile
from pathlib import Path

from licences import write_third_party
from release import Release, copy_binary, copy_documents, output_of, write

# Its SONAME is libOpenCL.so.1, so ldconfig must not find it.
SHIM = "lib/cltape/libcltape_shim.so"
COMPLETIONS = {
    "bash": "share/bash-completion/completions/cltape",
    "fish": "share/fish/vendor_completions.d/cltape.fish",
    "zsh": "share/zsh/site-functions/_cltape",
}


def lay_out(release: Release, scratch: Path) -> Path:
    prefix = scratch / f"cltape-{release.version}-{platform.machine()}-linux"
    copy_binary(release.cltape, prefix / "bin/cltape", 0o755)

    embedded = output_of("env", f"XDG_CACHE_HOME={scratch}", release.cltape, "shim-path")
    copy_binary(Path(embedded), prefix / SHIM, 0o644)
    subprocess.check_call(["strip", "--strip-unneeded", prefix / SHIM])
    # The shim looks beside itself for the binary, which lists a kernel's includes for it.
    (prefix / SHIM).with_name("cltape").symlink_to("../../bin/cltape")

    output_of(release.cltape, "manual-pages", f"--date={release.date:%F}", prefix / "share/man/man1")
    for shell, path in COMPLETIONS.items():
        write(prefix / path, release.completions(shell))
    copy_documents(prefix / "share/doc/cltape")
    write_third_party(prefix / "share/doc/cltape", output_of("rustc", "--print", "host-tuple"))
    return prefix


def pack(release: Release, prefix: Path, folder: Path) -> Path:
    def impersonal(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        member.mtime = int(release.date.timestamp())
        return member

    path = folder / f"{prefix.name}.tar.gz"
    with gzip.GzipFile(path, "wb", mtime=0) as packed, tarfile.TarFile(None, "w", packed) as archive:
        # No folders, whose modes tar would force on those of the prefix that it unpacks into.
        for file in sorted(entry for entry in prefix.rglob("*") if not entry.is_dir()):
            archive.add(file, file.relative_to(prefix.parent), filter=impersonal)
    return path
