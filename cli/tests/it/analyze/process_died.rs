use cltape_format::facts::End;
use serde_json::json;

use super::synthetic::{Card, Program};
use super::{Report, assert_says};
use crate::support::{Bench, column};

const ERROR: &str = "error[process-died]";
const WARNING: &str = "warning[process-died]";

#[test]
fn a_death_between_calls_is_an_error_with_the_last_call() {
    let bench = Bench::on_pocl();
    for (line, status, death) in [
        ("-- endings segv 50", 139, "killed by SIGSEGV outside any OpenCL call"),
        ("-- endings idle-signal 6", 134, "killed by SIGABRT"),
        ("-- endings idle-signal 9", 137, "killed by SIGKILL"),
        ("--timeout 10 -- endings idle-hang", 124, "ended by the timeout"),
    ] {
        let finding = Report::ending_with(&bench, line, status).only(ERROR);
        assert_says(&finding["message"], death);
        assert_says(&finding["sites"][0], "is its last recorded call");
        // Only a crash can come of an overrun, and only after a kernel has run.
        assert_eq!(finding.to_string().contains("overrun"), status == 134, "{finding:#}");
    }
    bench.run("cltape check -o t -- endings segv 50").expect(1).prints(ERROR);
    Report::of(&bench, "t --allow process-died").assert_clean();
}

#[test]
fn a_crash_after_kernels_on_a_cpu_names_their_launches_and_blames_none() {
    let bench = Bench::on_pocl();
    Report::on(&bench, "endings overrun fixed").assert_clean();
    let finding = Report::ending_with(&bench, "-- endings overrun", 139).only(ERROR);
    assert_says(&finding["notes"], "may have overrun the heap");
    assert_says(
        &finding["notes"],
        "1,088 work-items, and `smear` writes to `out`, which has 1,024",
    );
    assert_says(&finding["sites"], "smear(out = buffer of 4 KiB), global size 1,088");
    assert_eq!(column(&finding["launches"], "kernel"), ["smear", "stir"]);
    assert_eq!(finding.get("kernel"), None);
}

#[test]
fn the_severity_follows_the_end() {
    let signal = |number| End { signal: Some(number), ..End::default() };
    let bench = Bench::on(&[]);
    for (end, heading) in [
        (signal(11), Some(ERROR)),
        (signal(15), Some(WARNING)),
        (End { timed_out: true, ..signal(15) }, Some(ERROR)),
        (End { exit_code: Some(7), ..End::default() }, None),
        (End { replaced: true, ..End::default() }, None),
        (End::on_windows(0xc000_0005, false), Some(ERROR)),
        (End::on_windows(0xc000_013a, false), Some(WARNING)),
        (End::on_windows(1, false), Some(ERROR)),
        (End::on_windows(1, true), None),
    ] {
        let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
        let kernel = program.kernel("k", 0);
        program.launch(kernel, &[], 0);
        program.wait(0);
        program.end(end);
        let report = Report::of(&bench, "t");
        assert_eq!(report.headings(), heading.as_slice(), "{end:?}");
        assert_eq!(report.0["complete"], true);
        // A card's kernels cannot reach the program's heap.
        assert!(!report.0.to_string().contains("overrun"));
    }
}

#[test]
fn a_child_that_its_parent_stops_is_a_warning() {
    let bench = Bench::on(&[]);
    let exit = |code| End { exit_code: Some(code), ..End::default() };
    let signal = |number| End { signal: Some(number), ..End::default() };
    for (childs, parents, heading) in [
        (signal(15), exit(0), WARNING),
        (End::on_windows(1, false), exit(0), WARNING),
        (End::on_windows(1, false), exit(1), ERROR),
        (signal(9), exit(0), ERROR),
    ] {
        let parent = Program::start(&bench, "t", &[Card::NVIDIA]);
        parent.child(&[Card::NVIDIA]).end(childs);
        parent.end(parents);
        assert_says(&Report::of(&bench, "t").only(heading)["message"], "process 2");
    }
}

#[test]
fn a_crash_points_to_the_failure_before_it() {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::AMD]);
    program.buffer(3 << 30, 0, -61);
    program.end(End { signal: Some(6), ..End::default() });
    let [_, death] = Report::of(&bench, "t").exactly(["error[allocation-too-large]", ERROR]);
    assert_eq!(death["cause"], "allocation-too-large");
}

#[test]
fn an_end_that_is_not_known_is_not_checked() {
    let bench = Bench::on(&[]);
    let program = Program::start(&bench, "t", &[Card::NVIDIA]);
    bench
        .run("cltape analyze t")
        .expect(0)
        .prints("checked: the rest of a run that is still going");
    drop(program);
    let report = Report::of(&bench, "t");
    report.exactly([]);
    assert_eq!(column(&report.0["not_checked"], "rule"), [json!("process-died")]);
}

#[test]
fn a_death_in_a_partial_trace_is_still_an_error() {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
    let kernel = program.kernel("k", 0);
    program.launch(kernel, &[], 0);
    program.stop_recording();
    program.end_as_monitored(End { signal: Some(11), ..End::default() });
    let finding = Report::of(&bench, "t").only(ERROR);
    assert_says(&finding["notes"], "the trace is incomplete");
    assert!(!finding.to_string().contains("outside any OpenCL call"));
}
