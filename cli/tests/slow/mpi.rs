//! Ranks that `mpirun` starts.

use std::fs;

use crate::support::Bench;

const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe -n 3";

#[test]
fn ranks_on_one_machine_share_a_trace() {
    let bench = Bench::on_pocl();
    bench.record("t", &format!("{MPIRUN} transfers non-blocking"));
    // `mpirun` itself may list the devices too.
    let mut ranks = bench.dump("t", "process");
    ranks.retain(|process| process["command"][0] == "transfers");
    assert_eq!(ranks.len(), 3);
    bench.replay(&bench.path("t")).matches_wholly();
}

#[test]
fn ranks_that_each_run_record_get_a_trace_each() {
    let bench = Bench::on_pocl();
    fs::create_dir(bench.path("ranks")).unwrap();
    bench.run(&format!("{MPIRUN} cltape record -o ranks/%h-%p -- transfers blocking")).expect(0);
    let traces: Vec<_> = fs::read_dir(bench.path("ranks")).unwrap().collect();
    assert_eq!(traces.len(), 3);
    for trace in traces {
        bench.replay(&trace.unwrap().path()).matches_wholly();
    }
}

#[test]
fn ranks_that_each_run_record_share_one_output_and_the_next_job_replaces_it() {
    let bench = Bench::on_pocl();
    for _ in 0..2 {
        bench.run(&format!("{MPIRUN} cltape record -o t -- transfers blocking")).expect(0);
        assert_eq!(bench.info("t")["processes"], 3);
    }
    bench.replay(&bench.path("t")).matches_wholly();
}
