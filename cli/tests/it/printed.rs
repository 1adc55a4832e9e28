//! What kernels print is a result, in `replay`, `diff` and the exported program.

use std::path::Path;

use serde_json::json;

use crate::support::{Bench, Driver, Ran, Run, programs};

/// Records a scenario of `printing` on PoCL, and holds Oclgrind to it in all three ways.
fn on_oclgrind(scenario: &str, status: i32) -> [Ran; 3] {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    let trace = pocl.trace_of(&format!("printing {scenario}"));
    let (both, folder) = (Bench::on(&[Driver::Pocl, Driver::Oclgrind]), pocl.export(&trace));
    pocl.replay(&trace).is("match");
    pocl.repro(&folder, "").expect(0);
    [
        oclgrind.command("cltape replay").arg(&trace).run(),
        both.command("cltape diff --device pocl --device oclgrind").arg(&trace).run(),
        oclgrind.repro(&folder, ""),
    ]
    .map(|ran| ran.expect(status))
}

/// The line that tells the outcome: cltape's first, or the last of an exported program.
#[track_caller]
fn concludes(ran: &Ran, text: &str) {
    let mut lines = ran.stdout.lines();
    let line = if ran.stdout.contains("PASSED") { lines.last() } else { lines.next() };
    assert!(line.unwrap().contains(text), "expected {text:?} in the verdict of {ran}");
}

fn printed_lines(bench: &Bench, trace: &Path) -> Vec<String> {
    let lines = bench.dump(trace.to_str().unwrap(), "printed");
    lines.iter().map(|line| line["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_wrong_line_is_a_mismatch_and_is_shown() {
    for (scenario, expected, actual) in [
        ("wrong", "`item 5 has 42`", "`item 5 has -1`"),
        ("swapped", "`item 0 has 0`", "`item 0 has 15`"),
        ("only-on-failure", "nothing at all", "`item 3 is out of range`"),
    ] {
        let verdicts = ["mismatch:", "mismatch:", "FAILED"];
        for (ran, verdict) in on_oclgrind(scenario, 1).into_iter().zip(verdicts) {
            ran.prints(verdict).prints(expected).prints(actual);
        }
    }
}

#[test]
fn order_rounding_and_spelling_are_no_difference() {
    for scenario in ["reordered", "rounded"] {
        for ran in on_oclgrind(scenario, 0) {
            ran.prints("64 lines");
        }
    }
    on_oclgrind("in-pieces", 0).iter().for_each(|ran| concludes(ran, "in another order"));

    let (pocl, rusticl) = (Bench::on_pocl(), Bench::on(&[Driver::Rusticl]));
    let trace = pocl.trace_of("printing rounded");
    rusticl.replay(&trace).is("match").has("/printed", json!({"agreement": "close", "lines": 64}));
    Bench::on(&[Driver::Oclgrind]).replay_with("--exact", &trace).is("mismatch");
}

#[test]
fn digits_that_run_together_in_another_order_decide_nothing() {
    let verdicts = ["inconclusive:", "inconclusive:", "INCONCLUSIVE"];
    for (ran, verdict) in on_oclgrind("run-together", 1).into_iter().zip(verdicts) {
        ran.prints(verdict).prints("`0123`");
    }
}

#[test]
fn an_export_expects_what_the_good_device_prints() {
    let (pocl, both) = (Bench::on_pocl(), Bench::on(&[Driver::Pocl, Driver::Oclgrind]));
    let trace = pocl.trace_of("printing wrong");
    both.command("cltape export -o bug --good oclgrind").arg(&trace).run().expect(0);
    both.run("make -C bug").expect(0);
    both.repro(&both.path("bug"), "oclgrind").expect(0);
    both.repro(&both.path("bug"), "portable").expect(1);
}

#[test]
fn a_device_that_prints_nothing_is_a_mismatch() {
    for driver in [Driver::Pocl, Driver::Oclgrind, Driver::Rusticl] {
        let bench = Bench::on(&[driver]);
        let trace = bench.trace_of("printing wrong");
        bench.replay(&trace).is("match").has("/printed/agreement", "exact");
        let folder = bench.export(&trace);
        let dead = bench.with("OPENCL_LAYERS", programs().join("libdead_layer.so"));
        dead.replay(&trace).is("mismatch").says("/problem/message", "replayed nothing at all");
        dead.repro(&folder, "").expect(1).prints("got nothing at all");
    }
}

#[test]
fn the_trace_holds_what_kernels_print_and_the_programs_output_is_unchanged() {
    for driver in [Driver::Pocl, Driver::Oclgrind, Driver::Rusticl] {
        let bench = Bench::on(&[driver]);
        let trace = bench.unnoticed_trace_of("printing amid-host-output");
        assert_eq!(printed_lines(&bench, &trace), ["kernel: first", "kernel: second 2 2.5"]);
    }
}

#[test]
fn output_that_a_trace_lacks_is_said_not_to_be_compared() {
    let bench = Bench::on_pocl();
    bench.record("whole", "printing wrong");
    bench.run("cltape record --no-data -o no-data -- printing wrong").expect(0);
    bench.run("cltape redact whole --keep-kernels -o redacted").expect(0);
    for name in ["no-data", "redacted"] {
        assert_eq!(printed_lines(&bench, &bench.path(name)), [""; 0]);
        concludes(&bench.run(&format!("cltape replay {name}")).expect(0), "was not compared");
    }
    let folder = bench.export(&bench.path("redacted"));
    concludes(&bench.repro(&folder, "").expect(0), "was not compared");
}

#[test]
fn a_reduced_trace_holds_none_of_it() {
    let bench = Bench::on_pocl();
    bench.record("t", "printing then-leak");
    assert_eq!(printed_lines(&bench, &bench.path("t")).len(), 16);
    bench.run("cltape reduce t -o small --keep leak").expect(0);
    assert_eq!(printed_lines(&bench, &bench.path("small")), [""; 0]);
}

#[test]
fn reduce_says_that_it_cannot_keep_what_is_printed() {
    let bench = Bench::on(&[Driver::Oclgrind]);
    let pocl = Bench::on_pocl();
    let trace = pocl.trace_of("printing wrong");
    bench.command("cltape reduce -o small").arg(trace).run().refuses("what kernels print");
}
