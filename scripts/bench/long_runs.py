"""The parts of bench.py for runs that last: --keep-last, polls and repeated uploads."""

from functools import partial
from pathlib import Path

from runs import Word, in_turns, report, run

TRACE = Path("trace")
KEPT = "256M"


def bare(*program: Word) -> float:
    return run(*program).nanoseconds


def recorded(*program: Word, flags: tuple[str, ...] = ()) -> float:
    TRACE.unlink(missing_ok=True)
    return run("cltape", "record", "-o", TRACE, *flags, "--", *program).nanoseconds


def keep_last(rounds: int) -> None:
    job = ("repeats", "stream", 512)
    ways = (partial(recorded, *job), partial(recorded, *job, flags=("--keep-last", KEPT)))
    ratios = (kept / plain for plain, kept in in_turns(rounds, *ways))
    title = f"`--keep-last {KEPT}` on 2 GiB of fresh data, by plain `record`"
    report(title, ratios, "times", "1.1")


def polls(rounds: int) -> None:
    count = 5_000_000
    recorded("repeats", "poll", 1)
    least = TRACE.stat().st_size
    rows = in_turns(rounds, *(partial(way, "repeats", "poll", count) for way in (bare, recorded)))
    report("Added to a repeated poll", (own - plain for plain, own in rows), "ns")
    added = TRACE.stat().st_size - least
    report(f"{count:,} polls add to the trace", [added], "bytes", "next to nothing")


def repeated_uploads(rounds: int) -> None:
    for what, scenario in [("blocking", "upload"), ("with `clFinish`", "upload-and-finish")]:
        ways = (partial(way, "repeats", scenario, 32) for way in (bare, recorded))
        speeds = (plain / own for plain, own in in_turns(rounds, *ways))
        title = f"Repeated uploads of 256 MiB, {what}, by the bare speed"
        report(title, speeds, target="0.85 on a GPU")


PARTS = [keep_last, polls, repeated_uploads]
