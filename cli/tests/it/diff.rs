//! `cltape diff`.

use serde_json::{Value, json};

use crate::round_trip::Report;
use crate::support::{Bench, Driver, column};

/// Records a program on PoCL as `t`, on a machine that has Oclgrind too.
fn recorded(program: &str) -> Bench {
    let (pocl, both) = (Bench::on_pocl(), Bench::on(&[Driver::Pocl, Driver::Oclgrind]));
    std::fs::copy(pocl.trace_of(program), both.path("t")).unwrap();
    both
}

fn diff(bench: &Bench, options: &str) -> Report {
    let line = format!("cltape diff t --device pocl --device oclgrind --format json {options}");
    Report::of(bench.run(&line))
}

/// The call numbers of these launches, which count from 0.
fn launches<const N: usize>(bench: &Bench, places: [usize; N]) -> [Value; N] {
    let mut calls = bench.dump("t", "call");
    calls.retain(|call| call["function"] == "clEnqueueNDRangeKernel");
    places.map(|place| calls[place]["call"].clone())
}

#[test]
fn one_launch_among_a_thousand_is_found_with_its_arguments() {
    let bench = recorded("drift planted");
    let [planted] = launches(&bench, [617]);
    (diff(&bench, "").is("mismatch").has("/launches", 1000))
        .has("/problem/call", planted)
        .has("/problem/kernel", "advance")
        .has("/problem/launch/arguments/1", json!({"index": 1, "name": "round", "value": "617"}))
        .has("/problem/difference/elements", 4)
        .has("/problem/difference/first/index", 5)
        .has("/unstable", json!([]));
    let text = bench.run("cltape diff t --device pocl --device oclgrind").expect(1);
    text.prints("mismatch: from equal inputs").prints("round = 617");
}

#[test]
fn all_lists_only_the_launches_that_differ_from_equal_inputs() {
    let bench = recorded("drift planted-twice");
    let planted = launches(&bench, [200, 800]);
    assert_eq!(column(&diff(&bench, "--all").json["differences"], "call"), planted);
    assert_eq!(column(&diff(&bench, "").json["differences"], "call"), planted[..1]);
}

#[test]
fn rounding_alone_is_no_difference() {
    let bench = recorded("drift rounding");
    diff(&bench, "").is("match").has("/launches", 20).has("/close", 20);
    diff(&bench, "--exact").is("mismatch");
}

#[test]
fn an_unstable_launch_is_not_blamed_on_the_other_device() {
    let bench = recorded("drift unstable-then-planted");
    let [unstable, planted] = launches(&bench, [0, 6]);
    (diff(&bench, "").has("/problem/call", planted))
        .has("/unstable/0/call", unstable)
        .says("/unstable/0/message", "two runs on");
}

#[test]
fn launches_behind_a_user_event_are_not_told_apart_and_that_is_said() {
    let report = diff(&recorded("drift planted-behind-gate"), "").is("mismatch");
    report.says("/problem/message", "after 1000 launches that waited for a user event");
}

#[test]
fn images_and_unwritten_memory_compare_equal() {
    for program in ["images 2d", "transfers unwritten", "transfers sub-buffers", "random_calls 3"] {
        diff(&recorded(program), "").about(program).is("match");
    }
}

#[test]
fn a_device_that_cannot_run_the_trace_is_named() {
    diff(&recorded("svm coarse"), "").is("incomplete").says("/problem/message", "Oclgrind");
}

#[test]
fn it_takes_two_devices() {
    recorded("drift rounding").run("cltape diff t --device pocl").refuses("twice");
}
