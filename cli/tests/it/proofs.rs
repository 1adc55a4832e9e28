//! The rarer ways in which a program learns that commands are done.

use crate::support::{Bench, Driver};

#[test]
fn each_holds_for_the_shim_the_rules_the_player_and_the_export() {
    let bench = Bench::on_pocl();
    // PoCL 3.1 has no USM.
    let scenarios =
        bench.scenarios("proofs").into_iter().filter(|it| !it.ends_with("blocking-free"));
    scenarios.for_each(|scenario| bench.assert_proves(&scenario));
}

#[test]
fn other_drivers_wait_where_a_destructor_ran() {
    let pocl = Bench::on_pocl();
    for scenario in ["destructor", "argument-destructor", "context-destructor"] {
        let trace = pocl.trace_of(&format!("proofs {scenario}"));
        for driver in [Driver::Oclgrind, Driver::Rusticl] {
            Bench::on(&[driver]).replay(&trace).about(scenario).matches_wholly();
        }
    }
}

/// Oclgrind gives times for a command that has not run.
#[test]
fn a_time_that_comes_too_early_proves_nothing() {
    let bench = Bench::on(&[Driver::Oclgrind]);
    assert!(bench.rules_broken_by("host_races race-times").contains(&"host-memory-race".into()));
}
