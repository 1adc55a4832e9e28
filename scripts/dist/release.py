"""What all packages of a release have in common."""

import os
import shutil
import subprocess
import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or CHECKOUT / "target").resolve()


def output_of(*command: str | Path, cwd: Path = CHECKOUT) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True).strip()


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)


def files_in(tree: Path) -> list[Path]:
    return sorted(path for path in tree.rglob("*") if path.is_file() and not path.is_symlink())


@dataclass(frozen=True)
class Release:
    version: str
    # Of the last commit, so that packing the same files again gives the same bytes.
    date: datetime
    # This machine's binary, which also writes the completions and the manual pages.
    cltape: Path

    @classmethod
    def of(cls, cltape: Path) -> "Release":
        manifest = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())
        seconds = os.environ.get("SOURCE_DATE_EPOCH") or output_of("git", "log", "-1", "--format=%ct")
        date = datetime.fromtimestamp(int(seconds), UTC)
        return cls(manifest["workspace"]["package"]["version"], date, cltape)

    def completions(self, shell: str) -> str:
        return output_of(self.cltape, "completions", shell) + "\n"


def copy_documents(folder: Path) -> None:
    """With the checkout's layout, so that the links between them hold."""
    shutil.copytree(CHECKOUT / "docs", folder / "docs", copy_function=shutil.copyfile)
    parts = ("kernels", "tests", "tests/corpus", "traces", "traces/v1")
    linked = [f"{part}/README.md" for part in parts]
    for name in ("README.md", "LICENSE-APACHE", "LICENSE-MIT", *linked):
        write(folder / name, (CHECKOUT / name).read_bytes())


def copy_binary(binary: Path, destination: Path, mode: int) -> None:
    """Refuses a binary that names a folder of this machine."""
    content = binary.read_bytes()
    cargo_home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    toolchain = Path(output_of("rustc", "--print", "sysroot"), "lib/rustlib")
    for folder in (CHECKOUT, TARGET, cargo_home, toolchain):
        # A folder as short as /src is also a part of innocent paths.
        entries = [os.fsencode(entry) + b"/" for entry in folder.iterdir()]
        if found := next((entry for entry in entries if entry in content), None):
            raise SystemExit(f"{binary} holds the path {os.fsdecode(found)} of this machine")
    write(destination, content, mode)
