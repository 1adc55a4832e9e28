use super::{Report, assert_correct_scenarios_are_clean, assert_says};
use crate::support::{Bench, column};

const MEMORY: &str = "warning[host-memory-race]";

#[test]
fn a_write_from_a_variable_that_dies() {
    let bench = Bench::on_pocl();
    let finding =
        Report::ending_with(&bench, "--no-callers -- host_races race-stack", 0).only(MEMORY);
    assert_eq!(finding["bytes"], 4096);
    assert_eq!(column(&finding["sites"], "function"), ["clEnqueueWriteBuffer", "clFinish"]);
    insta::assert_snapshot!(bench.run("cltape analyze t").stdout);
}

#[test]
fn a_source_that_is_refilled_or_freed_too_early() {
    let bench = Bench::on_pocl();
    for (scenario, count, text) in [
        ("staging", 3, "changed"),
        ("pinned", 3, "changed"),
        ("gate", 1, "changed"),
        ("freed", 1, "was freed"),
    ] {
        let finding = Report::on(&bench, &format!("host_races race-{scenario}")).only(MEMORY);
        assert_eq!(finding["count"], count, "{scenario}");
        assert_says(&finding["message"], text);
    }
}

#[test]
fn sources_are_named_as_unchecked_without_data() {
    let report = Report::ending_with(&Bench::on_pocl(), "--no-data -- host_races race-staging", 0);
    report.exactly([]);
    assert_says(&report.0["not_checked"], "does not hold the data of 4 non-blocking writes");
}

#[test]
fn two_threads_set_the_arguments_of_one_kernel() {
    let bench = Bench::on_pocl();
    let report = Report::ending_with(&bench, "--no-callers -- host_races race-arguments", 0);
    assert_eq!(report.only("warning[kernel-argument-race]")["kernel"], "stir");
    insta::assert_snapshot!(bench.run("cltape analyze t").stdout);
}

#[test]
fn waits_gates_relays_and_threads_that_take_turns_are_clean() {
    assert_correct_scenarios_are_clean("host_races");
}
