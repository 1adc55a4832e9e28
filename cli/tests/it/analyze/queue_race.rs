use super::{Report, assert_correct_scenarios_are_clean, assert_says};
use crate::support::{Bench, column};

const WARNING: &str = "warning[queue-race]";
/// A build option, with which PoCL keeps no argument info.
const NO_ARGUMENT_INFO: &str = "-w";

#[test]
fn a_writer_and_a_reader_on_two_queues() {
    let bench = Bench::on_pocl();
    let finding =
        Report::ending_with(&bench, "--no-callers -- queue_races race-two-queues", 0).only(WARNING);
    assert_eq!(finding["kernel"], "consume");
    let functions = column(&finding["sites"], "function");
    assert_eq!(functions, ["clEnqueueNDRangeKernel", "clEnqueueNDRangeKernel", "clCreateBuffer"]);
    insta::assert_snapshot!(bench.run("cltape analyze t").stdout);
}

#[test]
fn what_looks_like_an_order_but_is_none() {
    let bench = Bench::on_pocl();
    for scenario in ["out-of-order", "marker", "stale-event", "gate-before-wait", "threads"] {
        let finding = Report::on(&bench, &format!("queue_races race-{scenario}")).only(WARNING);
        assert_says(&finding, "`produce` writes a buffer of 4 KiB that kernel `consume` reads");
    }
}

#[test]
fn every_way_to_share_bytes_counts() {
    let bench = Bench::on_pocl();
    for (scenario, bytes, text) in [
        ("ranges", 4, "clEnqueueFillBuffer also writes"),
        ("rectangles", 64, "clEnqueueWriteBufferRect also writes"),
        ("sub-buffers", 1024, "kernel `clear_from` also writes"),
        ("offsets", 4096, "kernel `clear_from` also writes"),
        ("values", 4096, "kernel `set` also writes"),
        ("read-back", 4, "clEnqueueReadBuffer reads"),
        ("unmap", 4096, "clEnqueueUnmapMemObject writes"),
        ("svm", 1024, "clEnqueueSVMMemFill writes an SVM allocation"),
        ("host-memory", 4096, "clEnqueueReadBuffer writes host memory"),
    ] {
        // Without data, a race in the host's memory cannot show as a changed source too.
        let line = format!("--no-data -- queue_races race-{scenario}");
        let finding = Report::ending_with(&bench, &line, 0).only(WARNING);
        assert_eq!(finding["bytes"], bytes, "{scenario}");
        assert_says(&finding["message"], text);
    }
}

#[test]
fn repeats_fold() {
    let report = Report::on(&Bench::on_pocl(), "queue_races race-repeated");
    assert_eq!(report.only(WARNING)["count"], 10);
}

#[test]
fn ordered_disjoint_and_reading_commands_are_clean() {
    assert_correct_scenarios_are_clean("queue_races");
}

#[test]
fn the_source_stands_in_for_argument_info() {
    let bench = Bench::on_pocl();
    Report::on(&bench, &format!("queue_races readers {NO_ARGUMENT_INFO}")).assert_clean();
    let racy = Report::on(&bench, &format!("queue_races race-two-queues {NO_ARGUMENT_INFO}"));
    assert_says(&racy.only(WARNING), "which reads it as argument 0\"");
}

#[test]
fn without_the_source_a_possible_writer_is_named_as_unchecked() {
    let bench = Bench::on_pocl();
    bench.record("readers", "queue_races readers");
    bench.record("racy", "queue_races race-two-queues");
    let bench = bench.with("LIBCLANG_PATH", "nowhere");
    Report::of(&bench, "racy").only(WARNING);
    let report = Report::of(&bench, "readers");
    report.exactly([]);
    assert_says(&report.0["not_checked"], "could not tell whether kernel `careless` writes");
}
