#!/usr/bin/env python3
"""Measures what docs/reference/performance.md reports: each figure's median, least and most."""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import long_runs
from advice import advice
from runs import Ran, Word, in_turns, report, run

CORPUS = Path(__file__).resolve().parents[2] / "tests/corpus"
KERNELS = CORPUS.parent / "bench/kernels.cl"
TRACE = Path("trace")
UPLOAD = 4 << 20
SHORTEST = ("load", "same-data", 1)


def record(*program: Word, flags: tuple[str, ...] = (), trace: Path = TRACE) -> Ran:
    trace.unlink(missing_ok=True)
    return run("cltape", "record", "-o", trace, *flags, "--", *program)


def with_peer(*program: Word) -> Ran:
    with tempfile.TemporaryDirectory(dir=".") as logs:
        settings = {"CLI_CallLogging": "1", "CLI_LogToFile": "1", "CLI_DumpDir": logs}
        return run("env", f"LD_PRELOAD={os.environ['PEER']}", *program, env=settings)


def own_times(rounds: int, *program: Word, peer: bool = False) -> list[list[float]]:
    """What the program says that a step took: bare, recorded, and under the peer."""
    ways: list[Callable[..., Ran]] = [run, record, *([with_peer] if peer else [])]
    return in_turns(rounds, *(partial(nanoseconds, way, *program) for way in ways))


def nanoseconds(way: Callable[..., Ran], *program: Word) -> float:
    return way(*program).nanoseconds


def seconds(*command: Word) -> float:
    return run(*command).seconds


def calls_in(trace: Path) -> int:
    return int(json.loads(run("cltape", "info", trace, "--format", "json").stdout)["calls"])


def set_arg(rounds: int) -> None:
    has_peer = bool(os.environ.get("PEER"))
    rows = own_times(rounds, "set_arg", 1_000_000, peer=has_peer)
    report("Added to a `clSetKernelArg`", (row[1] - row[0] for row in rows), "ns")
    if has_peer:
        report("Added by the peer", (peer - bare for bare, _, peer in rows), "ns")
        ratios = ((own - bare) / (peer - bare) for bare, own, peer in rows)
        report("cltape's share of the peer's", ratios, target="0.2, then 0.1")


def threads(rounds: int) -> None:
    if len(os.sched_getaffinity(0)) < 8:
        print("| With 8 threads | not measured: it needs 8 cores | 1.5 |")
        return
    programs = [("set_arg", 1_000_000, count) for count in (1, 8)]
    ways = (partial(nanoseconds, way, *program) for program in programs for way in (run, record))
    rows = in_turns(rounds, *ways)
    report("Added with 1 thread", (row[1] - row[0] for row in rows), "ns")
    report("With 8 threads", ((d - c) / (b - a) for a, b, c, d in rows), "times", "1.5")


def launches(rounds: int) -> None:
    has_peer = bool(os.environ.get("PEER"))
    rows = own_times(rounds, "load", "launches", 100_000, peer=has_peer)
    report("A launch in a loop, bare", (row[0] for row in rows), "ns")
    report("Added to it", (row[1] - row[0] for row in rows), "ns")
    report("Recorded", (row[1] / row[0] for row in rows), "times", "1.03 on a GPU")
    if has_peer:
        report("Under the peer", (row[2] / row[0] for row in rows), "times")


def added_seconds(rounds: int, *program: Word, flags: tuple[str, ...] = ()) -> list[float]:
    """What `record` adds to a short program. Those are cheap to run, and vary much."""
    ways = (lambda: run(*program).seconds, lambda: record(*program, flags=flags).seconds)
    return [own - bare for bare, own in in_turns(10 * rounds, *ways)]


def start_up(rounds: int) -> None:
    for what, program, target in [
        ("Start-up and end of `record`", SHORTEST, "15"),
        ("The same without OpenCL", ("true",), ""),
    ]:
        report(what, (1e3 * added for added in added_seconds(rounds, *program)), "ms", target)


def data(rounds: int) -> None:
    def beside(scenario: str, *yardsticks: tuple[Word, ...]) -> list[list[float]]:
        """What recording adds to an upload, and then what each yardstick takes."""
        ways = [partial(nanoseconds, way, "load", scenario, 128) for way in (run, record)]
        ways += [partial(nanoseconds, run, *yardstick) for yardstick in yardsticks]
        return [[own - bare, *rest] for bare, own, *rest in in_turns(rounds, *ways)]

    rows = beside("new-data", ("load", "file-data", 128), ("hash_speed",))
    speeds = (writing / added for added, writing, _ in rows)
    report("New data, by the speed of `write`", speeds, target="0.7")
    speeds = (writing / (writing + hashing) for _, writing, hashing in rows)
    report("Hashing it and then writing it, by the same", speeds)
    speeds = (hashing / added for added, hashing in beside("same-data", ("hash_speed",)))
    report("Repeated data, by the speed of hashing", speeds, target="0.6")
    report("129 equal uploads take the room of", [TRACE.stat().st_size / UPLOAD], target="1")


def size(_: int) -> None:
    for what, program in [
        ("`clSetKernelArg`", ("set_arg", 1_000_000)),
        ("two arguments and a launch", ("load", "calls", 100_000)),
    ]:
        record(*program)
        run("cltape", "pack", TRACE, "-o", "packed")
        calls = calls_in(TRACE)
        report(f"Trace of {what}", [TRACE.stat().st_size / calls], "bytes a call", "32")
        report("The same, packed", [Path("packed").stat().st_size / calls], "bytes a call", "8")


def memory(_: int) -> None:
    for what, program in [
        ("20 million calls", ("set_arg", 20_000_000)),
        ("4 GiB of new data", ("load", "new-data", 1024)),
    ]:
        added = record(*program).peak_mib - run(*program).peak_mib
        report(f"Added to the resident set by {what}", [added], "MiB", "64")
    for command in ("info", "dump", "analyze", "replay"):
        report(f"`{command}` of that data takes", [run("cltape", command, TRACE).peak_mib], "MiB")


def analyze(rounds: int) -> None:
    small, large = Path("small"), Path("large")
    record("load", "calls", 333_333, trace=small)
    record("load", "calls", 3_333_333, trace=large)
    runs = [[run("cltape", "analyze", trace) for trace in (small, large)] for _ in range(rounds)]
    millions = calls_in(large) / 1e6
    report("`analyze`", (millions / ran.seconds for _, ran in runs), "million calls a second", "2")
    report("Its memory for 10 million calls", (ran.peak_mib for _, ran in runs), "MiB", "256")
    report("Ten times the calls take", (b.seconds / a.seconds for a, b in runs), "times", "12")
    speeds = (millions / run("cltape", "info", large).seconds for _ in range(rounds))
    report("`info`, which applies no rule", speeds, "million calls a second")
    record("set_arg", 10_000_000, trace=small)
    speeds = (10 / run("cltape", "analyze", small).seconds for _ in range(rounds))
    report("`analyze` of `clSetKernelArg` alone", speeds, "million calls a second", "3")
    speeds = (millions / run("cltape", "stats", large).seconds for _ in range(rounds))
    report("`stats` of the launches", speeds, "million calls a second", "2")


def programs(rounds: int) -> None:
    """A trace of 2,000 one-line programs. PoCL takes minutes to build them for the first time."""
    record("load", "programs", 1999)
    single = Path("single")
    record("load", "programs", 0, trace=single)
    for what, flags in [("", ()), (", with `--profile`", ("--profile", "rtx2080ti"))]:
        ways = (partial(seconds, "cltape", "analyze", trace, *flags) for trace in (single, TRACE))
        rows = in_turns(rounds, *ways)
        report(f"`analyze` of 2,000 one-line programs{what}", (row[1] for row in rows), "s")
        shares = (many / (2000 * one) for one, many in rows)
        report("The same, by 2,000 traces of one program each", shares, "times", "0.1")


def reduce(rounds: int) -> None:
    record("load", "failed-last", 3_333_333)
    command: tuple[Word, ...] = ("cltape", "reduce", TRACE, "-o", "small")
    runs = [(run("cltape", "replay", TRACE), run(*command)) for _ in range(rounds)]
    ratios = (own.seconds / replay.seconds for replay, own in runs)
    report("`reduce` of 10 million calls, by a replay", ratios, "times", "20")
    report("Its memory", (own.peak_mib for _, own in runs), "MiB", "512")
    moments = [runs[0][1].seconds * tenths / 10 for tenths in (1, 3, 5)]
    delays = (run("timeout", f"{at:.3f}", *command, allowed=(124,)).seconds - at for at in moments)
    report("From a signal to its end", delays, "s")


def export(_: int) -> None:
    record("load", "small-uploads", 20_000)
    shutil.rmtree("exported", ignore_errors=True)
    run("cltape", "export", TRACE, "-o", "exported")
    files = len(list(Path("exported/data").iterdir()))
    report("`export` of 20,000 small uploads", [files], "data files", "a few")


def corpus(rounds: int) -> None:
    os.environ["CORPUS_CACHE"] = str(Path("cache").resolve())
    start = statistics.median(added_seconds(rounds, *SHORTEST, flags=("--no-data",)))

    def ratios(script: Path) -> list[list[float]]:
        rows = in_turns(
            rounds,
            lambda: run(script).seconds,
            lambda: record(script, flags=("--no-data",)).seconds,
            lambda: record(script).seconds,
            lambda: run("cltape", "replay", TRACE).seconds,
        )
        rows = [[other / bare for other in (*others, bare + start)] for bare, *others in rows]
        what = f"{script.stem}, {calls_in(TRACE):,} calls, with `--no-data`"
        report(what, (row[0] for row in rows), "times")
        report(f"{script.stem}, recorded", (row[1] for row in rows), "times")
        report(f"{script.stem}, replayed", (row[2] for row in rows), "times")
        return rows

    scripts = [ratios(path) for path in sorted(CORPUS.glob("*.sh")) if path.stem != "common"]
    ways = [
        ("recorded with `--no-data`", "1.03"),
        ("recorded", "1.10"),
        ("replayed", "1.05"),
        (f"if calls were free, and only start-up's {1e3 * start:.0f} ms added", ""),
    ]
    for way, (what, target) in enumerate(ways):
        means = (
            statistics.geometric_mean(rows[turn][way] for rows in scripts) for turn in range(rounds)
        )
        report(f"The corpus, {what}", means, "times", target)


def growth(_: int) -> None:
    """Each command on a trace and on one of ten times its size."""
    commands = {
        "info": [],
        "dump": [],
        "analyze": ["--format", "html", "--report", "report.html", "--fail-on", "never"],
        "replay": [],
        "diff": ["--device", "0:0", "--device", "0:0"],
    }
    each = "for i in $(seq {}); do load calls 1000 & done; wait"
    loads: dict[str, Callable[[int], list[Word]]] = {
        "300,000 calls": lambda scale: ["load", "calls", 10_000 * scale],
        "100,000 live buffers": lambda scale: ["load", "live-buffers", 10_000 * scale],
        "100,000 live events": lambda scale: ["load", "live-events", 10_000 * scale],
        "64 queues": lambda scale: ["load", "queues", 5_000 * scale],
        "70 processes": lambda scale: ["sh", "-c", each.format(7 * scale)],
    }
    for what, program in loads.items():
        times = []
        for scale in (1, 10):
            record(*program(scale))
            times.append([run("cltape", c, TRACE, *rest).seconds for c, rest in commands.items()])
        pairs = zip(commands, *times, strict=True)
        cells = ", ".join(f"`{name}` {large / small:.1f}" for name, small, large in pairs)
        print(f"| {what}, by a tenth of it | {cells} | about 10 |", flush=True)


def kernel_times(trace: Word) -> dict[str, float]:
    ran = run("cltape", "replay", trace, "--timing", "--format", "json", allowed=(0, 1))
    return {
        row["kernel"]: row["replayed"]["nanoseconds"] for row in json.loads(ran.stdout)["timing"]
    }


def sanitize(rounds: int) -> None:
    """Five kinds of kernel, and the longest kernel of each trace in $SANITIZE_TRACES."""
    record("run_kernels", KERNELS)
    others = "data-race barrier-divergence uninitialized-value not-a-number undefined-arithmetic"
    ways = {"bounds": [f"--allow={rule}" for rule in others.split()], "all": []}
    kernels: list[list[list[float]]] = []
    for trace in [TRACE, *map(Path, os.environ.get("SANITIZE_TRACES", "").split())]:
        for way, flags in ways.items():
            run("cltape", "sanitize", trace, "--save-checked", way, "--fail-on=never", *flags)
        rows = [[kernel_times(one) for one in (trace, *map(Path, ways))] for _ in range(rounds)]
        longest = max(rows[0][0], key=rows[0][0].__getitem__)
        for name in sorted(rows[0][0].keys() - {"prepare"}) if trace == TRACE else [longest]:
            kernels.append([[times[name] / row[0][name] for times in row[1:]] for row in rows])
            for index, way in enumerate(ways):
                report(f"`{name}`, {way}", (ratios[index] for ratios in kernels[-1]), "times")
    for index, (way, target) in enumerate(zip(ways, ("2 on a GPU", "10 on a GPU"), strict=True)):
        means = (
            statistics.geometric_mean(kernel[turn][index] for kernel in kernels)
            for turn in range(rounds)
        )
        report(f"Kernel time with checks, {way}", means, "times", target)
    checked, plain = run("cltape", "sanitize", TRACE), run("cltape", "replay", TRACE)
    share = checked.peak_mib / (3 * plain.peak_mib + 256)
    report("Memory, by three times the replay's plus 256 MiB", [share], target="1")


def memcheck(rounds: int) -> None:
    """NVIDIA's checker on the five kinds of kernel, compiled as CUDA."""
    if not shutil.which("compute-sanitizer"):
        print("| compute-sanitizer's `memcheck` | not measured: it is not installed | |")
        return
    qualifiers = ["-Dglobal=", "-Dkernel=__global__", "-Dlocal=__shared__"]
    run("cpp", "-P", *qualifiers, KERNELS, "-o", "kernels.inc")
    run("nvcc", "-O2", "-arch=native", "-I.", KERNELS.with_name("as_cuda.cu"), "-o", "as_cuda")

    def times(*checker: str) -> list[float]:
        lines = run(*checker, "./as_cuda").stdout.splitlines()
        return [float(line.split()[1]) for line in lines if not line.startswith("=")]

    def ratio() -> float:
        pairs = zip(times("compute-sanitizer", "--tool=memcheck"), times(), strict=True)
        return statistics.geometric_mean(checked / plain for checked, plain in pairs)

    report("Kernel time under compute-sanitizer's `memcheck`", (ratio() for _ in range(rounds)))


PARTS = [set_arg, threads, launches, start_up, data, size, memory, analyze, corpus, growth]
PARTS += [programs, reduce, export, sanitize, memcheck, advice, *long_runs.PARTS]


def main() -> None:
    parts = {part.__name__.replace("_", "-"): part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    print("| What | Median (least to most) | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in args.parts or parts:
            parts[name](args.rounds)


if __name__ == "__main__":
    main()
