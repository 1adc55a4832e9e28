//! The scripts behind `make demo` and `make bench`, on the binary under test.

use std::os::unix::fs::symlink;

use crate::support::{Bench, CLTAPE, Run, programs, repository};

#[test]
fn the_demo_names_a_fault_and_replays_its_correction() {
    let bench = Bench::on_pocl();
    symlink(programs().join("private_array"), bench.path("private_array")).unwrap();
    let ran = bench.command("sh").arg(repository().join("scripts/demo")).args([CLTAPE, "."]).run();
    ran.expect(0).prints("[private-array]").prints("match: every call was replayed, and nothing");
}

#[test]
fn the_benchmark_gives_each_of_its_figures() {
    let bench = Bench::on_pocl();
    let mut script = bench.command("sh");
    script.arg(repository().join("scripts/bench")).args(["cltape", "set_arg", "3", "10000"]);
    let ran = script.run().expect(0);
    let rows = ran.stdout.lines().skip(1).map(|line| line.split_whitespace().collect::<Vec<_>>());
    let labels: Vec<_> =
        rows.filter(|row| row[1].parse::<f64>().is_ok()).map(|row| row[0]).collect();
    assert_eq!(labels, ["bare", "recorded", "added", "trace"], "{ran}");
}
