//! The rarer ways in which a program learns that commands are done.

use cltape_format::read::Trace;
use cltape_model::Model;
use cltape_plan::{Common, Lookahead, Planner, Step};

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

/// The one wait for the read stands for the write before it too. A driver would show it only by chance.
#[test]
fn no_memory_is_discarded_before_the_wait_for_a_destructor() {
    let bench = Bench::on_pocl();
    let trace = Trace::open(&bench.trace_of("proofs destructor")).unwrap();
    let (mut model, mut effects, mut lookahead) =
        (Model::default(), Vec::new(), Lookahead::default());
    for event in trace.events() {
        let process = model.apply(&event, &mut effects);
        lookahead.observe(&event, process, &effects);
    }
    let (common, mut model) = (Common::new(&trace, &|_, _| true), Model::default());
    let mut planner = Planner::new(&common, &lookahead);
    let mut steps = Vec::new();
    trace.events().for_each(|it| steps.extend(planner.lower(&it, &mut model, &mut effects)));
    let wait = steps.iter().position(|it| matches!(it, Step::Call(call) if call.reason.is_some()));
    assert!(wait.unwrap() < steps.iter().position(|it| matches!(it, Step::Discard(_))).unwrap());
}

/// Oclgrind gives times for a command that has not run.
#[test]
fn a_time_that_comes_too_early_proves_nothing() {
    let bench = Bench::on(&[Driver::Oclgrind]);
    assert!(bench.rules_broken_by("host_races race-times").contains(&"host-memory-race".into()));
}
