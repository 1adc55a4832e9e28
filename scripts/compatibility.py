#!/usr/bin/env python3
"""Replays traces on the first device, and sets each outcome beside the prediction of `--profile`.

The environment chooses the driver. docs/reference/compatibility.md has the results.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# The rules that say that a device would refuse something.
REFUSALS = {
    "allocation-too-large",
    "constant-memory",
    "local-memory",
    "misaligned-sub-buffer",
    "oversubscription",
    "unsupported-feature",
    "work-group-size",
}


def cltape(*arguments: str | Path) -> Json:
    ran = subprocess.run(["cltape", *arguments, "--format", "json"], capture_output=True)
    if not ran.stdout:
        raise SystemExit(ran.stderr.decode(errors="replace"))
    return dict(json.loads(ran.stdout))


def report(trace: Path, profile: str, timeout: str) -> None:
    replay = cltape("replay", trace, "--device", "0:0", "--timeout", timeout)
    analysis = cltape("analyze", trace, "--profile", profile)
    lines = [f"{trace.stem}: {replay['outcome']}"]
    if problem := replay.get("problem"):
        lines.append(f"  problem: {problem['message']}")
    lines += [f"  obstacle: {obstacle['message']}" for obstacle in replay["obstacles"]]
    lines += [f"  adapted: {adaptation}" for adaptation in replay["adaptations"]]
    for finding in analysis["findings"]:
        if finding["rule"] in REFUSALS:
            lines.append(f"  predicted {finding['severity']}: {finding['message']}")
    print("\n".join(lines), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--timeout", default="60", help="seconds for each replay")
    args = parser.parse_args()
    with tempfile.NamedTemporaryFile() as profile:
        subprocess.run(["clinfo"], stdout=profile, check=True)
        for trace in args.traces:
            report(trace, profile.name, args.timeout)


if __name__ == "__main__":
    main()
