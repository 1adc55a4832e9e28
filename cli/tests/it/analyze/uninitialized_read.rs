use super::{Report, assert_correct_scenarios_are_clean, assert_says};
use crate::support::Bench;

const WARNING: &str = "warning[uninitialized-read]";

#[test]
fn a_forgotten_upload() {
    let bench = Bench::on_pocl();
    assert_eq!(
        Report::ending_with(&bench, "--no-callers -- unwritten blank-argument", 0).only(WARNING)["kernel"],
        "copy"
    );
    insta::assert_snapshot!(bench.run("cltape analyze t").stdout);
}

#[test]
fn transfers_count_their_unwritten_bytes_even_without_data() {
    let bench = Bench::on_pocl();
    for (scenario, bytes, count, function) in [
        ("reads", 4096, 3, "clEnqueueReadBuffer"),
        ("tail", 1024, 1, "clEnqueueReadBuffer"),
        ("copy", 4096, 1, "clEnqueueCopyBuffer"),
        ("sub-buffer", 2048, 1, "clEnqueueReadBuffer"),
        ("map", 4096, 1, "clEnqueueMapBuffer"),
        ("image", 128, 1, "clEnqueueReadImage"),
        ("svm", 4096, 1, "clEnqueueSVMMemcpy"),
    ] {
        let line = format!("--no-data -- unwritten blank-{scenario}");
        let finding = Report::ending_with(&bench, &line, 0).only(WARNING);
        assert_eq!([&finding["bytes"], &finding["count"]], [bytes, count], "{scenario}");
        assert_says(&finding["message"], function);
    }
}

#[test]
fn every_way_to_write_counts() {
    assert_correct_scenarios_are_clean("unwritten");
}

#[test]
fn the_source_stands_in_for_argument_info() {
    // Given a build option, PoCL keeps none.
    let bench = Bench::on_pocl();
    Report::on(&bench, "unwritten blank-argument -w").only(WARNING);
    Report::on(&bench, "unwritten argument -w").assert_clean();
}

#[test]
fn a_write_that_may_come_first_makes_it_a_race() {
    Report::on(&Bench::on_pocl(), "unwritten race-with-write").only("warning[queue-race]");
}
