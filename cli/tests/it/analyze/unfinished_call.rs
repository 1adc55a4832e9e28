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
fn an_exit_with_unwaited_commands_or_a_death_between_calls_is_clean() {
    let bench = Bench::on_pocl();
    Report::on(&bench, "endings exit-pending").assert_clean();
    Report::ending_with(&bench, "-- endings segv 50", 139).assert_clean();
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
    Report::of(&bench, "t").assert_clean();
    program.hang(Program::PID);
    let finding = Report::of(&bench, "t").only("note[unfinished-call]");
    assert_says(&finding, "may still be running inside clFinish with kernel `k` in flight");

    let opened_early = Trace::open(&bench.path("t")).unwrap();
    program.end(End::default());
    Report::of(&bench, "t").only(ERROR);
    assert!(opened_early.is_live());
}
