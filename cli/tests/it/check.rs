//! `check` is `record` and then `analyze`.

use std::fs;

use serde_json::Value;

use crate::support::{Bench, Run, column};

#[test]
fn a_finding_at_the_chosen_level_gives_status_1() {
    let bench = Bench::on_pocl();
    bench.run("cltape check -- private_array").expect(0).prints("warning[private-array]");
    bench.run("cltape check --fail-on warning -- private_array").expect(1);
    bench.run("cltape check --fail-on warning --allow private-array -- private_array").expect(0);
    bench.run("cltape check --fail-on warning -- private_array --fixed").expect(0);
    assert_eq!(bench.info("private_array.4.cltape")["processes"], 1);
}

#[test]
fn without_a_finding_the_status_is_the_programs() {
    let bench = Bench::on_pocl();
    bench.command("cltape check -- sh -c").arg("processes plain; exit 9").run().expect(9);
}

#[test]
fn a_program_without_opencl_calls_is_never_clean() {
    Bench::on_pocl().run("cltape check --fail-on never -- true").refuses("made no OpenCL call");
}

#[test]
fn the_traces_of_all_processes_are_judged_together() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    bench.run("cltape check -o %p.cltape --format json --report found -- two_processes").expect(1);
    let report: Value = serde_json::from_slice(&fs::read(bench.path("found")).unwrap()).unwrap();
    assert_eq!(column(&report["findings"], "rule"), ["oversubscription"]);
}
