use cltape_format::facts::End;
use cltape_format::read::Trace;
use serde_json::json;

use super::synthetic::{Card, Program};
use super::{Report, assert_says};
use crate::support::{Bench, column};

const ERROR: &str = "error[unfinished-call]";

#[test]
fn a_crash_names_the_launch_with_its_arguments() {
    let finding =
        Report::ending_with(&Bench::on_pocl(), "-- endings kernel-crash", 139).only(ERROR);
    assert_says(&finding, "killed by SIGSEGV inside clFinish with kernel `wild_write` in flight");
    assert_eq!(column(&finding["sites"], "function"), ["clFinish", "clEnqueueNDRangeKernel"]);
    let launch = &finding["launches"][0];
    assert_eq!(launch["global_size"], json!([1]));
    assert_eq!(launch["arguments"][1], json!({"index": 1, "name": "address", "value": "16"}));
}

#[test]
fn the_source_names_the_arguments_where_the_driver_does_not() {
    let bench = Bench::on_pocl();
    let finding = Report::ending_with(&bench, "-- endings kernel-crash -DNO_INFO", 139).only(ERROR);
    assert_says(&finding["sites"], "wild_write(data = buffer of 4 KiB, address = 16)");
}

#[test]
fn a_timeout_names_what_the_program_waited_for() {
    let bench = Bench::on_pocl();
    let finding = Report::ending_with(&bench, "--timeout 10 -- endings hang", 124).only(ERROR);
    assert_eq!(finding["kernel"], "endless");
    assert!(!finding.to_string().contains("user event"), "{finding:#}");

    let finding =
        Report::ending_with(&bench, "--timeout 10 --no-data -- endings gate", 124).only(ERROR);
    assert_says(&finding, "ended by the timeout inside clWaitForEvents");
    assert_says(&finding, "waits for a user event that nobody set");
}

#[test]
fn an_exit_with_unwaited_commands_is_clean() {
    let bench = Bench::on_pocl();
    Report::on(&bench, "endings exit-pending").assert_clean();
}

#[test]
fn the_severity_follows_how_much_the_end_proves() {
    let exit = |code| End { exit_code: Some(code), ..End::default() };
    let signal = |number| End { signal: Some(number), ..End::default() };
    let bench = Bench::on(&[]);
    // A launch is pending, and in a call is: no thread, a second thread, the main thread.
    for (end, severities) in [
        (exit(0), [None, Some("note"), Some("note")]),
        (exit(1), [None, Some("note"), Some("error")]),
        (signal(9), [Some("error"); 3]),
        (signal(2), [Some("warning"); 3]),
        (End::default(), [Some("warning"), Some("warning"), Some("error")]),
    ] {
        for (thread, severity) in
            [None, Some(Program::PID + 1), Some(Program::PID)].iter().zip(severities)
        {
            let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
            let kernel = program.kernel("k", 0);
            program.launch(kernel, &[], 0);
            thread.inspect(|&thread| program.hang(thread));
            program.end(end);
            let expected = severity.map(|severity| format!("{severity}[unfinished-call]"));
            assert_eq!(
                Report::of(&bench, "t").headings(),
                expected.as_slice(),
                "{end:?} {thread:?}"
            );
        }
    }
}

#[test]
fn a_call_is_not_unfinished_while_the_trace_is_being_written() {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
    let kernel = program.kernel("k", 0);
    program.launch(kernel, &[], 0);
    Report::of(&bench, "t").exactly([]);
    program.hang(Program::PID);
    let finding = Report::of(&bench, "t").only("note[unfinished-call]");
    assert_says(&finding, "may still be running inside clFinish with kernel `k` in flight");

    let opened_early = Trace::open(&bench.path("t")).unwrap();
    program.end(End::default());
    Report::of(&bench, "t").only(ERROR);
    assert!(opened_early.is_live());
}

#[test]
fn memory_is_not_said_to_suffice_where_the_hosts_limit_ran_out() {
    for devices in ["pthread", "pthread pthread pthread pthread"] {
        let bench = Bench::on_pocl().with("POCL_DEVICES", devices);
        let finding = Report::ending_with(&bench, "-- endings host-limit", 134).only(ERROR);
        assert_says(&finding["notes"], "the host's memory, whose own limit may have run out");
        assert!(!finding.to_string().contains("not exhausted"), "{finding:#}");
    }
}

#[test]
fn nor_where_a_call_ran_out_or_others_filled_the_card() {
    let bench = Bench::on(&[]);
    for (status, in_use, suffices) in
        [(0, 1 << 30, true), (-6, 1 << 30, false), (0, 4 << 30, false)]
    {
        let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
        let (kernel, buffer) = (program.kernel("k", 0), program.buffer(1 << 20, 0, 0));
        program.buffer(1 << 20, 0, status);
        program.launch(kernel, &[buffer], 0);
        program.sample(0, false, in_use);
        program.end(End { signal: Some(6), ..End::default() });
        let report = Report::of(&bench, "t").0.to_string();
        assert_eq!(report.contains("not exhausted"), suffices, "{report}");
    }
}
