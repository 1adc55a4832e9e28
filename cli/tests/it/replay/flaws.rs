//! A trace that is less than whole never replays to `match`.

use std::fs;

use crate::round_trip::Report;
use crate::support::Bench;

const HEADER_PAGE: usize = 4096;

/// It has nothing to replay, or its replay is incomplete. Either way the flaw is named.
fn is_no_match(bench: &Bench, trace: &[u8], flaw: &str, place: usize) {
    fs::write(bench.path("flawed"), trace).unwrap();
    let ran = bench.run("cltape replay flawed --format json");
    if ran.status == 2 {
        ran.remarks(flaw);
    } else {
        assert!(ran.stderr.contains(flaw) || ran.stdout.contains(flaw), "{ran}");
        Report::of(ran).about(&format!("{flaw} at {place}")).is("incomplete");
    }
}

#[test]
fn cut_anywhere() {
    let bench = Bench::on_pocl();
    let whole = fs::read(bench.trace_of("processes plain")).unwrap();
    for len in (HEADER_PAGE..whole.len()).step_by(1500).chain([whole.len() - 1]) {
        is_no_match(&bench, &whole[..len], "cut short", len);
    }
}

#[test]
fn damaged_anywhere() {
    let bench = Bench::on_pocl();
    let whole = fs::read(bench.trace_of("processes plain")).unwrap();
    // The zeros at a chunk's end mean nothing.
    for at in (HEADER_PAGE..whole.len()).filter(|&at| whole[at] != 0).step_by(997) {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        is_no_match(&bench, &damaged, "damaged", at);
    }
}

#[test]
fn no_trace_at_all() {
    let bench = Bench::on_pocl();
    fs::write(bench.path("empty"), "").unwrap();
    bench.run("cltape replay empty").refuses("is empty");
    bench.run("cltape replay missing").refuses("No such file");
}
