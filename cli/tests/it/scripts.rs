//! The scripts behind `make demo` and `make bench`, on the binary under test.

use std::os::unix::fs::symlink;

use crate::support::{Bench, CLTAPE, Run, programs, repository};

#[test]
fn the_demo_names_two_faults_and_confirms_their_fixes() {
    let bench = Bench::on_pocl();
    for program in ["private_array", "run_kernels"] {
        symlink(programs().join(program), bench.path(program)).unwrap();
    }
    symlink(repository().join("kernels/examples/smooth.cl"), bench.path("smooth.cl")).unwrap();
    let ran = bench.command("sh").arg(repository().join("scripts/demo")).args([CLTAPE, "."]).run();
    let ran = ran.expect(0).prints("[private-array]").prints("match: every call was replayed");
    ran.prints("[out-of-bounds]").prints("1 float element differs");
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
