#!/usr/bin/env python3
"""Records and replays the programs of docs/compatibility.md, which gives the commands.

The environment chooses the driver and the loader. Each step keeps what its result file already
holds, so it can be stopped and started again.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

Json = dict[str, Any]

REPOSITORY = Path(__file__).resolve().parents[2]
CASES = ["two_processes", "first_gpu", "ceiling", "apu_limit", "private_array"]
PLAIN = ["dlopened", "queue_queries", "random_calls 1", "set_arg 1000"]
WITHOUT_SCENARIOS = {*CASES, *(name.split()[0] for name in PLAIN)}
WITHOUT_SCENARIOS |= {"build_options", "null_calls"}
# These hang or die on purpose, or need another run's file.
LEFT_OUT = ["endings *", "private_memory stack", "private_memory run-binary"]
# The results of these are left to chance.
LEFT_OUT += ["* race-*", "unwritten blank-*"]
# Undefined behaviour need not replay, and the others exist for the analyzer.
LEFT_OUT += ["misuse *", "failures *", "leaks *", "placement overfill"]
# These exist to mislead a verdict or to leave the sandbox.
LEFT_OUT += ["verdicts *", "printing *", "trespass *", "histories *"]
# Its kernel waits for the host, so a replay hangs.
LEFT_OUT += ["portability fine-shared"]
TWO_DEVICES = ["first_gpu *", "placement *", "devices two-*"]
SMALL_DEVICE = ["capacity *", "* --fixed"]
UNSUPPORTED = 77


@dataclass
class Program:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


def fits(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def run(command: list[Any], **options: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", **options
    )


def cltape(*arguments: Any) -> Json:
    ran = run(["cltape", *arguments, "--format", "json"])
    try:
        return dict(json.loads(ran.stdout))
    except ValueError:
        return {"outcome": "refused", "problem": {"message": ran.stderr.strip()}}


def programs(built: Path) -> Iterator[Program]:
    names = [f"{case} --fixed" for case in CASES] + PLAIN
    for source in sorted((REPOSITORY / "tests/programs").glob("*.c")):
        if source.stem not in WITHOUT_SCENARIOS:
            scenarios = run([built / source.stem, "--list"], check=True).stdout.split()
            names += [f"{source.stem} {scenario}" for scenario in scenarios]
    for name in names:
        if fits(name, LEFT_OUT):
            continue
        executable, *arguments = name.split()
        program = Program(name, [str(built / executable), *arguments])
        if fits(name, TWO_DEVICES):
            program.environment["POCL_DEVICES"] = "pthread pthread"
        if fits(name, SMALL_DEVICE):
            program.environment["POCL_MEMORY_LIMIT"] = "1"
        if executable == "quirks":
            program.environment["OCL_ICD_VENDORS"] = str(built / "libquirky.so")
        yield program
    for script in sorted((REPOSITORY / "tests/corpus").glob("*.sh")):
        if script.stem != "common":
            yield Program(script.name, [str(script)])


def describe(device: str) -> Json:
    """The first device that has this text in its name or its platform's."""
    for found in cltape("devices").get("devices", []):
        if device.lower() in f"{found['name']} {found['platform']}".lower():
            processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
            return {
                "id": found["id"],
                "name": found["name"].strip(),
                "platform": found["platform"],
                "driver": found["properties"]["CL_DRIVER_VERSION"],
                "processor": processor[1] if processor else "unknown",
            }
    raise SystemExit(f"no device is named {device!r}: see `cltape devices`")


def load(path: Path) -> Json:
    return json.loads(path.read_text()) if path.exists() else {"runs": {}}


def save(path: Path, results: Json) -> None:
    """One line for each run, so that a change reads well."""
    head = [f"{json.dumps(k)}: {json.dumps(v)},\n" for k, v in results.items() if k != "runs"]
    runs = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(results["runs"].items())]
    draft = path.with_suffix(".part")
    draft.write_text("{\n" + "".join(head) + '"runs": {\n' + ",\n".join(runs) + "\n}}\n")
    draft.replace(path)


def fill(
    args: argparse.Namespace, results: Json, names: Iterable[str], work: Callable[[str], Json]
) -> None:
    wanted = [
        name
        for name in names
        if fits(name, args.only)
        and not fits(name, args.skip)
        and (args.again or name not in results["runs"])
    ]
    with ThreadPoolExecutor(args.jobs) as pool:
        started = {pool.submit(work, name): name for name in wanted}
        try:
            for done in as_completed(started):
                result = results["runs"][started[done]] = done.result()
                save(args.results, results)
                print(f"{started[done]}: {result['outcome']}", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)


def trace_of(folder: Path, name: str) -> Path:
    return folder.resolve() / f"{name.replace(' ', '+')}.cltape"


def summary_of(trace: Path) -> Json:
    """The loader, and a digest of the calls that leaves out their order and the polls."""
    dump = run(["cltape", "dump", trace]).stdout
    calls = sorted(f for f in re.findall(r"\b(cl[A-Z]\w+)\(", dump) if f != "clGetEventInfo")
    digest = hashlib.sha256(" ".join(calls).encode()).hexdigest()[:8]
    loader = re.search(r'loader="([^"]*)"', dump)
    return {"calls": len(calls), "digest": digest, "loader": loader and loader[1]}


def record(args: argparse.Namespace) -> None:
    known = {program.name: program for program in programs(args.programs.resolve())}

    def work(name: str) -> Json:
        program, trace = known[name], trace_of(args.traces, name)

        def start(*wrapper: Any) -> subprocess.CompletedProcess[str]:
            with tempfile.TemporaryDirectory() as scratch:
                command = [*wrapper, *program.command]
                return run(command, env=os.environ | program.environment, cwd=scratch)

        ran = start("cltape", "record", "--timeout", str(args.timeout), "-o", trace, "--")
        result: Json = {"outcome": {0: "ran", UNSUPPORTED: "unsupported"}.get(ran.returncode)}
        result["outcome"] = result["outcome"] or f"status {ran.returncode}"
        if args.alone:
            alone = start("timeout", "--signal=KILL", str(args.timeout))
            status = alone.returncode if alone.returncode >= 0 else 128 - alone.returncode
            result["as_alone"] = (status, alone.stdout) == (ran.returncode, ran.stdout)
            result |= summary_of(trace)
        if ran.returncode != 0:
            trace.unlink(missing_ok=True)
            result["message"] = ran.stderr.strip().partition("\n")[0]
        return result

    args.traces.mkdir(parents=True, exist_ok=True)
    results = load(args.results) | {"device": describe("")}
    fill(args, results, known, work)


def replay(args: argparse.Namespace) -> None:
    device = describe(args.device)

    def work(name: str) -> Json:
        limit = ["--timeout", str(args.timeout)]
        report = cltape("replay", trace_of(args.traces, name), "--device", device["id"], *limit)
        result = {"outcome": report["outcome"]}
        if report.get("checks", {}).get("close"):
            result["close"] = report["checks"]["close"]
        if problem := report.get("problem"):
            result |= {k: problem[k] for k in ("function", "kernel", "message") if problem.get(k)}
            errors = [line for line in problem.get("log", "").splitlines() if "error" in line]
            if errors:
                result["log"] = errors[0][errors[0].index("error") :]
            for obstacle in report.get("obstacles", []):
                if obstacle["call"] == problem["call"]:
                    result["obstacle"] = obstacle["message"]
        return result

    names = [trace.stem.replace("+", " ") for trace in args.traces.glob("*.cltape")]
    fill(args, load(args.results) | {"device": device}, sorted(names), work)


def diff(args: argparse.Namespace) -> None:
    devices = [describe(device) for device in args.devices]

    def work(name: str) -> Json:
        command = ["cltape", "diff", trace_of(args.traces, name), "--timeout", str(args.timeout)]
        ran = run(command + [f"--device={device['id']}" for device in devices])
        return {"outcome": f"status {ran.returncode}", "text": ran.stdout}

    names = ["drift planted", "drift rounding"]
    fill(args, load(args.results) | {"devices": devices}, names, work)


def main() -> None:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("traces", type=Path, help="the folder of traces")
    common.add_argument("results", type=Path, help="the result file")
    common.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN")
    common.add_argument("--skip", nargs="+", default=[], metavar="PATTERN")
    common.add_argument("--again", action="store_true", help="replace the results that exist")
    common.add_argument("--jobs", type=int, default=2)
    common.add_argument("--timeout", type=int, default=60, help="seconds for each run")

    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(required=True)
    step = steps.add_parser("record", parents=[common], help="record on the first device")
    step.add_argument("--programs", type=Path, default=REPOSITORY / "target/kernels")
    step.add_argument("--alone", action="store_true", help="compare with an unrecorded run")
    step.set_defaults(step=record)
    step = steps.add_parser("replay", parents=[common], help="replay on one device")
    step.add_argument("--device", default="", help="part of its name; the first by default")
    step.set_defaults(step=replay)
    step = steps.add_parser("diff", parents=[common], help="compare two devices on `drift`")
    step.add_argument("--devices", nargs=2, required=True)
    step.set_defaults(step=diff)
    args = parser.parse_args()
    args.step(args)


if __name__ == "__main__":
    main()
