//! The founding cases, from the traces in the repository, on a machine without a driver.

use super::{MIB, Report, assert_says, figures};
use crate::support::{Bench, repository};

const CASES: [&str; 5] = ["two_processes", "first_gpu", "ceiling", "apu_limit", "private_array"];

fn bench() -> Bench {
    let bench = Bench::on(&[]);
    std::os::unix::fs::symlink(repository().join("traces"), bench.path("traces")).unwrap();
    bench
}

fn report(case: &str) -> Report {
    Report::of(&bench(), &format!("traces/{case}.cltape"))
}

fn text(case: &str) -> String {
    bench().run(&format!("cltape analyze traces/{case}.cltape")).stdout
}

#[test]
fn two_processes() {
    let finding = report("two_processes").only("error[oversubscription]");
    assert_eq!(figures(&finding), [Some(1200 * MIB), Some(1024 * MIB)]);
    insta::assert_snapshot!(text("two_processes"));
}

#[test]
fn first_gpu() {
    let finding = report("first_gpu").only("warning[wrong-device]");
    assert_eq!(finding["bytes"], 8 * MIB);
    insta::assert_snapshot!(text("first_gpu"));
}

#[test]
fn ceiling() {
    let finding = report("ceiling").only("error[unfinished-call]");
    assert_eq!(figures(&finding), [Some(644_000_000), Some(1024 * MIB)]);
    assert_eq!(finding["launches"][0]["arguments"].as_array().unwrap().len(), 23);
    assert_says(&finding, "memory was not exhausted");
    insta::assert_snapshot!(text("ceiling"));
}

#[test]
fn apu_limit() {
    let finding = report("apu_limit").only("error[allocation-too-large]");
    assert_eq!(figures(&finding), [Some(300 * MIB), Some(256 * MIB)]);
    assert_eq!(finding["count"], 2);
    insta::assert_snapshot!(text("apu_limit"));
}

#[test]
fn private_array() {
    let finding = report("private_array").only("warning[private-array]");
    assert_eq!(figures(&finding), [Some(22_400), None]);
    assert_eq!(finding["kernel"], "walk");
    assert_eq!(finding["source"]["line"], 8);
    insta::assert_snapshot!(text("private_array"));
}

#[test]
fn the_corrected_twins_are_clean() {
    for case in CASES {
        report(&format!("{case}.fixed")).assert_clean();
    }
}
