"""Runs commands in turns, and sums up what they took."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

Word = str | int | Path


@dataclass
class Ran:
    seconds: float
    # Of the largest process among the command and those that it waited for.
    peak_mib: float
    stdout: str

    @property
    def nanoseconds(self) -> float:
        """What a benchmark program has measured itself: the first word that it prints."""
        return float(self.stdout.split()[0])


def run(*words: Word, env: Mapping[str, str] = {}, allowed: Iterable[int] = (0,)) -> Ran:
    command = [str(word) for word in words]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        # A child's peak would start from this process's, and `time` is far smaller.
        child = subprocess.run(
            ["/usr/bin/time", "-f", "%M", *command] if Path("/usr/bin/time").exists() else command,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            env={**os.environ, **env},
        )
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        errors = err.read().decode(errors="replace")
        if child.returncode not in allowed:
            raise SystemExit(f"{' '.join(command)} gave status {child.returncode}:\n{errors}")
        last = errors.split()[-1] if errors.split() else ""
        peak = int(last) / 1024 if last.isdigit() else float("nan")
        return Ran(seconds, peak, out.read(1 << 16).decode(errors="replace"))


def in_turns(rounds: int, *measures: Callable[[], float]) -> list[list[float]]:
    """A row for each round, so that a change in the machine's load meets all measures alike.

    A first round warms the caches, and is not counted.
    """
    return [[measure() for measure in measures] for _ in range(rounds + 1)][1:]


def report(what: str, figures: Iterable[float], unit: str = "", target: str = "") -> None:
    ordered = sorted(figures)
    median = statistics.median(ordered)
    digits = 0 if abs(median) >= 100 else 1 if abs(median) >= 10 else 2
    text = f"{median:,.{digits}f} {unit}".strip()
    if len(ordered) > 1:
        text += f" ({ordered[0]:,.{digits}f} to {ordered[-1]:,.{digits}f})"
    print(f"| {what} | {text} | {target} |", flush=True)
