//! Each scenario of `tests/programs` prints the same under `record`, replays where it ran, and
//! becomes a C program with the same verdict.

use std::collections::HashMap;

use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::write::Rewriter;

use crate::round_trip::UNSUPPORTED;
use crate::support::{Bench, Driver, Run};

/// What PoCL 3.1 cannot run, and the driver that does. With none, it is left to the slow tests.
const NOT_ON_POCL: [(&str, Option<Driver<'_>>); 3] = [
    ("events enqueue-wait-1.1", Some(Driver::Oclgrind)),
    ("programs includes-quoted", Some(Driver::Oclgrind)),
    ("command_buffers frozen-arguments", None),
];

/// How many read-backs cannot be compared. In all other scenarios that is none.
const SKIPPED: [(&str, u64); 1] = [
    // The second read overwrites the first before the program learns of either.
    ("transfers shared-destination", 1),
];

/// What `export` refuses, and why.
const NOT_EXPORTED: [(&str, &str); 1] = [("programs shared-parts", "linked from too many parts")];

fn round_trips(program: &str) {
    let pocl = Bench::on_pocl().with("POCL_DEVICES", "pthread pthread");
    for scenario in pocl.scenarios(program) {
        let Some((_, driver)) = NOT_ON_POCL.iter().find(|(name, _)| *name == scenario) else {
            round_trip(&pocl, &scenario);
            continue;
        };
        pocl.run(&scenario).expect(UNSUPPORTED);
        if let Some(driver) = *driver {
            round_trip(&Bench::on(&[driver]), &scenario);
        }
    }
}

fn round_trip(bench: &Bench, scenario: &str) {
    let trace = bench.unnoticed_trace_of(scenario);
    let report = bench.replay(&trace).about(scenario).has("/recorded_failures/gone", 0);
    if scenario == "transfers unwritten" {
        // Whether its one read-back is exact or skipped is up to the driver's allocator.
        report.is("match");
        bench.repro(&bench.export(&trace), "").expect(0).prints("0 different");
        return;
    }
    let skipped = SKIPPED.iter().find(|(name, _)| *name == scenario);
    let report = report.matches().has("/checks/skipped", skipped.map_or(0, |(_, count)| *count));
    match NOT_EXPORTED.iter().find(|(name, _)| *name == scenario) {
        Some((_, why)) => bench.command("cltape export -o out").arg(&trace).run().refuses(why),
        None => report.assert_export_agrees(bench, &trace),
    }
}

macro_rules! programs {
    ($($name:ident)*) => { $(
        #[test]
        fn $name() {
            round_trips(stringify!($name));
        }
    )* };
}

programs! {
    arguments bad_calls command_buffers devices events images maps processes programs svm transfers
}

#[test]
fn quirks() {
    let bench = Bench::on(&[Driver::Quirky]);
    round_trip(&bench, "quirks depth-fill");
    round_trip(&bench, "quirks layer-pitch");
}

/// Threads that share a queue leave such a trace now and then.
#[test]
fn a_result_that_comes_before_the_proof_of_its_read_is_still_compared() {
    let bench = Bench::on_pocl();
    let (real, path) = (bench.trace_of("events learn-by-wait"), bench.path("early"));
    let trace = Trace::open(&real).unwrap();
    let read_of = |event: &Event| match &event.kind {
        EventKind::Fact(fact) => match &**fact {
            Fact::Done(done) => Some(done.call),
            _ => None,
        },
        _ => None,
    };
    let results: HashMap<_, _> =
        trace.events().filter_map(|event| Some((read_of(&event)?, event.kind))).collect();
    let mut early = Rewriter::create(&path, &trace).unwrap();
    for event in trace.events().filter(|event| read_of(event).is_none()) {
        early.write(&event).unwrap();
        if let EventKind::Exit(call) = &event.kind
            && let Some(result) = results.get(&call.id)
        {
            early.write(&Event { kind: result.clone(), ..event }).unwrap();
        }
    }
    early.finish();
    bench.replay(&path).matches_wholly().assert_export_agrees(&bench, &path);
}

#[test]
fn without_argument_info_handles_are_guessed_and_that_is_said() {
    let bench = Bench::on(&[Driver::Quirky]);
    let report = bench.replay(&bench.trace_of("arguments null-buffers"));
    report.matches_wholly().says("/notes", "no argument info");
}

#[test]
fn pointers_inside_shared_memory_are_relocated_and_that_is_said() {
    let bench = Bench::on_pocl();
    let report = bench.replay(&bench.trace_of("svm coarse-list"));
    report.matches_wholly().says("/adaptations", "relocated as pointers");
}

#[test]
fn a_host_pointer_that_is_used_without_a_map_draws_a_warning() {
    let bench = Bench::on_pocl();
    let replay = |scenario| bench.replay(&bench.trace_of(scenario));
    replay("transfers use-host-ptr-unmapped").says("/notes", "without mapping it");
    replay("transfers use-host-ptr").has("/notes", [""; 0]);
}
