"""Sets the time that `stats` says is at stake beside what following its advice gains."""

import json
import statistics
from functools import partial

from runs import in_turns, run

SCENARIOS = [
    "repeated-build",
    "repeated-upload",
    "round-trip",
    "small-transfers",
    "wait-after-each-launch",
    "allocation-in-loop",
    "small-launch",
    "one-group",
    "polling",
    "idle-device",
]


def timed(*scenario: str) -> float:
    """Leaves the run in `trace`."""
    run("cltape", "record", "-o", "trace", "--timing", "--", "slow", *scenario)
    return float(json.loads(run("cltape", "stats", "--format", "json", "trace").stdout)["seconds"])


def at_stake(rule: str) -> float:
    found = json.loads(run("cltape", "stats", "--format", "json", "trace").stdout)["advice"]
    return sum((float(item["seconds"]) for item in found if item["rule"] == rule), 0.0)


def bare(*scenario: str) -> float:
    return run("slow", *scenario).seconds


def advice(rounds: int) -> None:
    for name in SCENARIOS:
        rule = "small-launch" if name == "one-group" else name
        slow = (partial(timed, name), partial(at_stake, rule), partial(bare, name))
        quick = (partial(way, name, "fixed") for way in (timed, bare))
        rows = in_turns(rounds, *slow, *quick)
        figures = ((stake, a - fixed_a, b - fixed_b) for a, stake, b, fixed_a, fixed_b in rows)
        columns = zip(*figures, strict=True)
        medians = ", ".join(f"{1000 * statistics.median(it):,.0f}" for it in columns)
        print(f"| `{name}`: at stake, gained under `record`, gained bare | {medians} ms | |")
