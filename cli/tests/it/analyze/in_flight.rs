//! Where several kernels may be the cause, all are named and none is blamed.

use serde_json::{Value, json};

use super::synthetic::{Card, Program};
use super::{Report, assert_says};
use crate::support::{Bench, Driver, column, programs};

const ERROR: &str = "error[failed-call]";

/// Three launches come before a wait that succeeds, and the 18th of 40 after it is wild.
fn faulting() -> Bench {
    let library = programs().join("libfaulting.so");
    Bench::on(&[Driver::Library(library.to_str().unwrap())]).with("FAULT_AT", "21")
}

#[track_caller]
fn assert_both_are_named(subject: &Value) {
    assert_eq!(column(&subject["in_flight"], "kernel"), ["good", "bad"], "{subject:#}");
    assert_eq!(subject.get("kernel"), None, "{subject:#}");
}

#[test]
fn a_failed_read_names_all_kernels_since_the_last_good_wait() {
    let finding = Report::ending_with(&faulting(), "-- endings wild-launch", 1).only(ERROR);
    assert_both_are_named(&finding);
    assert_says(&finding["message"], "kernels `good` (30 launches), `bad` (10 launches) in flight");
}

#[test]
fn a_launch_that_only_hears_of_the_fault_is_not_blamed() {
    let bench = faulting().with("FAULT_REFUSES", "1");
    let finding = Report::ending_with(&bench, "-- endings wild-launch", 1).only(ERROR);
    assert_both_are_named(&finding);
    assert_eq!(column(&finding["in_flight"], "launches"), [13, 5]);
}

#[test]
fn a_crash_names_them_in_the_recording_and_in_its_replay() {
    let bench = Bench::on_pocl();
    let report = Report::ending_with(&bench, "-- endings wild-launch", 139);
    assert_both_are_named(&report.only("error[unfinished-call]"));
    assert_both_are_named(&bench.replay(&bench.path("t")).is("crashed").json["problem"]);
    bench.run("cltape replay t").prints("in flight:  kernels `good` (");
}

#[test]
fn a_long_backlog_loses_no_kernel() {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
    let [settled, early, late] = ["settled", "early", "late"].map(|name| program.kernel(name, 0));
    (0..40_000).for_each(|_| program.launch(settled, &[], 0));
    program.wait(0);
    program.launch(early, &[], 0);
    (0..40_000).for_each(|_| program.launch(late, &[], 0));
    program.wait(-5);
    program.end(cltape_format::facts::End { exit_code: Some(1), ..Default::default() });
    let in_flight = &Report::of(&bench, "t").only(ERROR)["in_flight"];
    assert_eq!(column(in_flight, "kernel"), ["early", "late"]);
    assert_eq!(column(in_flight, "launches"), [json!(1), json!(40_000)]);
}
