//! A watchdog whose time runs while a launch waits behind others.

use std::time::Duration;

use super::synthetic::{Card, Program};
use super::{Report, assert_says};
use crate::support::Bench;

const WARNING: &str = "warning[long-kernel]";

/// Four launches of 4.5 s, with the device's times. They are enqueued so far apart.
fn timed(milliseconds_apart: u64) -> Bench {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
    let kernel = program.kernel("grind", 0);
    for round in 0..4 {
        program.launch(kernel, &[], 0);
        program.time_queued_launch(round * milliseconds_apart, round * 4500..(round + 1) * 4500);
    }
    program.finish();
    bench
}

fn on_iris(bench: &Bench) -> Report {
    Report::of(bench, "t --profile iris-xe")
}

#[test]
fn launches_that_are_queued_together_add_up_under_i915() {
    let bench = timed(0);
    let finding = on_iris(&bench).only(WARNING);
    assert_says(&finding["message"], "a batch of kernel `grind` (4 launches) takes 18.00 s");
    assert_eq!(finding["sites"][0]["launch"], 1);
    Report::of(&bench, "t --profile rx7900xtx").exactly([]);
    on_iris(&timed(4500)).exactly([]);
}

#[test]
fn without_device_times_the_wait_tells() {
    let record = |launches_per_wait: u32| {
        let bench = Bench::on(&[]);
        let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
        let kernel = program.kernel("grind", 0);
        for _ in 0..4 / launches_per_wait {
            (0..launches_per_wait).for_each(|_| program.launch(kernel, &[], 0));
            program.wait_for(launches_per_wait * Duration::from_millis(4500));
        }
        program.finish();
        on_iris(&bench)
    };
    assert_says(&record(4).only(WARNING), "(4 launches) takes about 18.0");
    record(1).exactly([]);
}
