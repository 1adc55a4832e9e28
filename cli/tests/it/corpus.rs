//! The quicker programs of `tests/corpus/`. The slow tests have all of them.

use crate::round_trip::Report;
use crate::support::{Bench, Run};

fn round_trip(script: &str) -> Report {
    let bench = Bench::on_pocl();
    let alone = bench.corpus(script).run().expect(0);
    let (trace, recorded) = bench.trace_with("", &bench.corpus(script), 0);
    assert_ne!(alone.stdout, "");
    assert_eq!(recorded.stdout, alone.stdout);
    let report = bench.replay(&trace);
    report.assert_dead_device_shows(&trace);
    report
}

#[test]
fn clinfo() {
    round_trip("clinfo").is("match").has("/launches", 0);
}

/// It times launches, and reads nothing back.
#[test]
fn clpeak() {
    round_trip("clpeak").is("match").has("/launches", 20_002);
}

#[test]
fn clblast() {
    round_trip("clblast-test").matches_wholly();
}

#[test]
fn clfft() {
    round_trip("clfft").matches_wholly();
}

/// It maps fresh shared memory, whose bytes cannot be compared.
#[test]
fn pyopencl() {
    round_trip("pyopencl").matches();
}
