use super::{MIB, Report, assert_says, faulty_with_twin, snapshot};
use crate::support::Bench;

const WARNING: &str = "warning[leak]";

#[test]
fn a_thousand_objects_that_still_grow_are_a_leak() {
    let bench = Bench::on_pocl();
    let events = faulty_with_twin(&bench, "leaks events-until-exit").only(WARNING);
    assert_says(&events["message"], "10,000 events are alive");
    assert_says(&events, "released only at the end");
    let kernels = faulty_with_twin(&bench, "leaks kernel-of-each-call").only(WARNING);
    assert_says(&kernels, "2,000 are never released");
    assert_eq!(kernels["sites"][0]["function"], "clCreateKernel");
}

#[test]
fn the_events_that_keep_contexts_alive_are_named() {
    let bench = Bench::on_pocl();
    let finding = faulty_with_twin(&bench, "leaks events-of-each-context").only(WARNING);
    assert_says(&finding["message"], "3 released contexts are kept alive by 3 events");
    insta::assert_snapshot!(snapshot(&bench));
}

#[test]
fn a_few_buffers_that_each_round_leaves_behind_are_a_leak() {
    let finding = faulty_with_twin(&Bench::on_pocl(), "leaks buffer-of-each-round").only(WARNING);
    // The last two rounds' buffers might yet have been used.
    assert_eq!(finding["bytes"], 10 * MIB);
    assert_says(&finding["sites"], "buffer of 1 MiB");
}

#[test]
fn a_child_that_is_forgotten_at_exit_is_a_note() {
    faulty_with_twin(&Bench::on_pocl(), "leaks buffer-at-exit").only("note[leak]");
}

#[test]
fn bounded_sets_are_clean() {
    let bench = Bench::on_pocl();
    for scenario in ["pool", "batches", "growing-buffer", "results-kept"] {
        Report::on(&bench, &format!("leaks {scenario}")).assert_clean();
    }
}
