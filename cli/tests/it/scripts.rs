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
fn the_benchmark_gives_a_row_for_each_figure() {
    let bench = Bench::on_pocl();
    let mut script = bench.command("python3 -B");
    script.arg(repository().join("scripts/bench/bench.py")).args(["set-arg", "--rounds", "1"]);
    let ran = script.run().expect(0);
    let cells: Vec<_> = ran.stdout.lines().last().unwrap().split('|').map(str::trim).collect();
    assert_eq!(cells[1], "Added to a `clSetKernelArg`");
    assert!(cells[2].strip_suffix(" ns").unwrap().replace(',', "").parse::<f64>().is_ok(), "{ran}");
}
