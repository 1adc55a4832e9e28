"""The licences of the code that is linked into cltape and its shim."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from release import output_of, write

FILE_NAME = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
RULE = "=" * 80


def linked_crates(target: str) -> list[dict[str, Any]]:
    """Without the workspace's own, and those that run only during the build."""
    tree = output_of(
        *("cargo", "tree", "--locked", "--target", target, "--prefix=none", "--format={p}"),
        *("--edges=normal,no-proc-macro", "--package=cltape", "--package=cltape-shim"),
    )
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = output_of(
        "cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target
    )
    return [
        crate
        for crate in json.loads(metadata)["packages"]
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked
    ]


def texts(crate: dict[str, Any]) -> list[str]:
    folder = Path(crate["manifest_path"]).parent
    named = [path for path in sorted(folder.iterdir()) if FILE_NAME.match(path.name)]
    files = [file for path in named for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    if not files:
        authors = ", ".join(crate["authors"]) or "its contributors"
        return [f"Licensed under {crate['license']} by {authors}. The crate has no licence file."]
    return [file.read_text(encoding="utf-8").strip("\n") for file in files]


def write_third_party(folder: Path, target: str) -> None:
    summary = ["cltape holds these crates, and Rust's standard library: see LICENSE-RUST.html.\n"]
    users = defaultdict(list)
    for crate in linked_crates(target):
        name = f"{crate['name']} {crate['version']}"
        summary.append(f"{name:32} {crate['license']}")
        for text in texts(crate):
            users[text].append(name)
    sections = ["\n".join([RULE, *names, RULE, "", text]) for text, names in users.items()]
    write(folder / "LICENSE-THIRD-PARTY", "\n\n".join(["\n".join(summary), *sections]) + "\n")

    notices = Path(output_of("rustc", "--print", "sysroot"), "share/doc/rust/COPYRIGHT-library.html")
    write(folder / "LICENSE-RUST.html", notices.read_bytes())
