#!/usr/bin/env python3
"""Writes docs/compatibility.md from page.md, causes.toml and the files in results/."""

import json
import textwrap
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from string import Template
from typing import Any

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
CAUSES = tomllib.loads((HERE / "causes.toml").read_text())["cause"]
# The title of each column, by its result file.
FROM_POCL = {
    "oclgrind": "Oclgrind",
    "rusticl": "Rusticl",
    "pocl7": "PoCL 7",
    "intel": "Intel CPU",
    "nvidia": "NVIDIA",
}
FROM_GPU = {
    "nvidia-to-nvidia": "NVIDIA",
    "nvidia-to-pocl3": "PoCL 3.1",
    "nvidia-to-pocl5": "PoCL 5.0",
}
LOADERS = {"recorded-cuda": "CUDA's", "recorded-ocl-icd": "ocl-icd"}


def load(file: str) -> Json:
    return dict(json.loads((HERE / "results" / f"{file}.json").read_text()))


def table(head: list[str], rows: Iterable[list[Any]]) -> str:
    lines = [" | ".join(str(cell).replace("|", r"\|") for cell in row) for row in [head, *rows]]
    lines = [f"| {line} |" for line in lines]
    return "\n".join([lines[0], "|" + "---|" * len(head), *lines[1:]])


def by_program(names: Iterable[str]) -> dict[str, list[str]]:
    """The corpus comes first."""
    programs = defaultdict(list)
    for name in sorted(names, key=lambda name: (not name.endswith(".sh"), name)):
        programs[name.split()[0]].append(name)
    return programs


def listed(names: Iterable[str]) -> str:
    def one(program: str, runs: list[str]) -> str:
        scenarios = ", ".join(run.partition(" ")[2] for run in runs)
        return f"`{program}` {scenarios}".strip()

    return "; ".join(one(*entry) for entry in by_program(names).items())


def cause(file: str, name: str, result: Json, device: Json) -> str:
    """From causes.toml, else replay's words where they give a reason and not just a symptom."""
    for known in CAUSES:
        if (
            any(fnmatch(name, pattern) for pattern in known["runs"])
            and any(fnmatch(file, pattern) for pattern in known["on"])
            and result["outcome"] in known["outcomes"]
        ):
            return " ".join(known["text"].split())
    message = result.get("message", "").replace(device["name"], "the device")
    if result["outcome"] == "incomplete":
        return f"{message}."
    if result["outcome"] == "failed" and "log" in result:
        return f"The compiler says `{result['log']}`."
    if result["outcome"] == "failed" and "obstacle" in result:
        return str(result["obstacle"].replace(device["name"], "the device") + ".")
    return f"Not established. At {result.get('function', 'the start')}: {message}."


def cell(names: list[str], runs: Json) -> str:
    outcomes = [runs[name]["outcome"] for name in names if name in runs]
    if not outcomes:
        return "not run"
    matches = outcomes.count("match")
    if matches == len(names):
        return "match"
    if len(names) == 1:
        return f"**{outcomes[0]}**"
    missing = len(names) - len(outcomes)
    return f"**{matches}/{len(outcomes)}**" + (f", {missing} not run" if missing else "")


def matrix(columns: dict[str, str]) -> str:
    results = [load(file)["runs"] for file in columns]
    programs = by_program({name for runs in results for name in runs})
    rows = [
        [f"`{program}`", len(names), *(cell(names, runs) for runs in results)]
        for program, names in programs.items()
    ]
    everything = [name for names in programs.values() for name in names]
    rows.append(["All", len(everything), *(cell(everything, runs) for runs in results)])
    return table(["Program", "Traces", *columns.values()], rows)


def causes(columns: dict[str, str]) -> str:
    sections = []
    for file, title in columns.items():
        results, groups = load(file), defaultdict(list)
        for name, result in results["runs"].items():
            if result["outcome"] != "match":
                groups[result["outcome"], cause(file, name, result, results["device"])].append(name)
        rows = [[listed(names), outcome, text] for (outcome, text), names in groups.items()]
        sections.append(f"### On {title}\n\n" + table(["Traces", "Outcome", "Cause"], rows))
    return "\n\n".join(sections)


def drivers() -> str:
    titles = {"recorded-pocl": "PoCL 3.1", **FROM_POCL, "nvidia-to-pocl5": "PoCL 5.0"}
    devices = {title: load(file)["device"] for file, title in titles.items()}
    rows = [[title, d["driver"], d["name"], d["processor"]] for title, d in devices.items()]
    return table(["Driver", "Version", "Device", "Host"], rows)


def loaders() -> str:
    results = [load(file) for file in LOADERS]
    rows = []
    for title, result in zip(LOADERS.values(), results, strict=True):
        runs = result["runs"].values()
        outcomes = Counter(run["outcome"] for run in runs)
        failed = len(runs) - outcomes["ran"] - outcomes["unsupported"]
        alike = sum(run["as_alone"] for run in runs)
        rows.append([title, len(runs), outcomes["ran"], outcomes["unsupported"], failed, alike])
    head = [
        "Loader",
        "Runs",
        "Passed",
        "Need more",
        "Failed",
        "Status and output as without cltape",
    ]

    first, second = (result["runs"] for result in results)
    both = first.keys() & second.keys()
    unlike = {name for name in both if first[name]["digest"] != second[name]["digest"]}
    notes = [f"{len(both) - len(unlike)} of {len(both)} traces hold the same calls under both."]
    runs = [*first.items(), *second.items()]
    for lead, names in [
        ("The calls differ in", unlike),
        ("These fail", {name for name, run in runs if run["outcome"].startswith("status")}),
        ("These end otherwise without cltape", {n for n, run in runs if not run["as_alone"]}),
    ]:
        if names:
            notes.append(f"{lead}: {listed(names)}.")
    return table(head, rows) + "\n\n" + textwrap.fill(" ".join(notes), 100, break_on_hyphens=False)


def diffs() -> str:
    shown = [
        f"$ cltape diff {name.replace(' ', '+')}.cltape --device nvidia --device portable\n"
        + result["text"]
        for name, result in load("diff")["runs"].items()
    ]
    return "```\n" + "\n".join(shown) + "```"


def main() -> None:
    later = [
        name for name, run in load("recorded-pocl7")["runs"].items() if run["outcome"] == "ran"
    ]
    page = Template((HERE / "page.md").read_text()).substitute(
        drivers=drivers(),
        card=load("nvidia")["device"]["name"],
        recorded_on_pocl_7=textwrap.fill(listed(later) + ".", 100, break_on_hyphens=False),
        from_pocl=matrix(FROM_POCL),
        from_pocl_causes=causes(FROM_POCL),
        loaders=loaders(),
        from_gpu=matrix(FROM_GPU),
        from_gpu_causes=causes(FROM_GPU),
        diffs=diffs(),
    )
    (HERE.parents[1] / "docs/compatibility.md").write_text(page)


if __name__ == "__main__":
    main()
