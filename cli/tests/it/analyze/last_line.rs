//! No format says `no findings` or `fits` of what was not checked.

use std::fs;

use super::Report;
use crate::support::{Bench, Driver, column, repository};

/// Holds each format of the report on the trace `t` to the same caveat.
#[track_caller]
fn assert_told(bench: &Bench, caveat: &str) {
    let output = |options| bench.run(&format!("cltape analyze t --fail-on never {options}"));
    let summary = output("").stdout.lines().last().unwrap().to_owned();
    assert!(summary.starts_with("no findings") && summary.contains(caveat), "{summary}");
    let sarif = output("--format sarif").json();
    for json in [&output("--format json").json(), &sarif["runs"][0]["properties"]] {
        assert_eq!(
            (&json["summary"], &json["complete"]),
            (&summary.as_str().into(), &false.into())
        );
    }
    let page = output("--format html --profile all").prints(caveat);
    assert!(!page.stdout.contains("verdict clean") && !page.stdout.contains(">fits"));

    let cards = output("--profile all").stdout;
    assert!(cards.ends_with(&format!("{summary}\n")) && !cards.contains("  fits"), "{cards}");
    let cards = output("--profile all --format json").json();
    assert!(!column(&cards["profiles"], "fits").contains(&true.into()));
}

#[test]
fn a_cut_trace() {
    let bench = Bench::on(&[]);
    let trace = fs::read(repository().join("traces/first_gpu.fixed.cltape")).unwrap();
    fs::write(bench.path("t"), &trace).unwrap();
    assert_eq!(Report::of(&bench, "t").0["complete"], true);
    bench.run("cltape analyze t --profile all").prints("  fits\n").prints("the calls are right");

    fs::write(bench.path("t"), &trace[..trace.len() - 4096]).unwrap();
    assert_told(&bench, "the trace is incomplete");
    assert!(!bench.run("cltape analyze t").stdout.contains("the calls are right"));
}

#[test]
fn a_function_that_cltape_does_not_know() {
    let bench = Bench::on(&[Driver::Quirky]);
    bench.record("t", "quirks unknown-extension");
    assert_told(&bench, "calls of clWeighQUIRK");
}
