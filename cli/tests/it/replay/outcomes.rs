//! Each outcome, with the call that it names.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Bench, Driver, Run, wait_until};

fn pocl_with_gibibytes(count: &str) -> Bench {
    Bench::on_pocl().with("POCL_MEMORY_LIMIT", count)
}

/// The number of the trace's last call of a function.
fn last_call(bench: &Bench, trace: &Path, function: &str) -> Value {
    let calls = bench.dump(&trace.file_name().unwrap().to_string_lossy(), "call");
    calls.iter().rfind(|call| call["function"] == function).unwrap()["call"].clone()
}

#[test]
fn a_result_that_depends_on_the_driver_is_a_mismatch_elsewhere() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    let trace = pocl.trace_of("unportable version");
    pocl.replay(&trace).matches_wholly().has("/launches", 2);

    let call = last_call(&pocl, &trace, "clEnqueueReadBuffer");
    let first = json!({"index": 0, "offset": 0, "expected": "300", "actual": "120"});
    (oclgrind.replay(&trace).is("mismatch"))
        .has("/checks", json!({"exact": 1, "close": 0, "different": 1, "skipped": 0}))
        .has("/problem/call", call.clone())
        .has("/problem/difference/first", first);
    let text = oclgrind.command("cltape replay").arg(&trace).run().expect(1);
    text.prints("mismatch: 1 uint element differs")
        .prints(&format!("call {call}, clEnqueueReadBuffer"));
}

/// PoCL takes its buffers from malloc, which this makes fill them with something else than zeros.
fn pocl_with_dirty_memory() -> Bench {
    Bench::on_pocl().with("MALLOC_PERTURB_", "77")
}

#[test]
fn bytes_that_were_never_written_are_skipped() {
    let pocl = pocl_with_dirty_memory();
    let report = Bench::on(&[Driver::Oclgrind]).replay(&pocl.trace_of("transfers unwritten"));
    report.is("match").has("/checks/skipped", 1).says("/notes", "never wrote");
}

#[test]
fn a_real_difference_among_such_bytes_is_still_a_mismatch() {
    let pocl = pocl_with_dirty_memory();
    let trace = pocl.trace_of("unportable version-amid-unwritten");
    let report = Bench::on(&[Driver::Oclgrind]).replay(&trace).is("mismatch");
    report.has("/problem/difference/first/index", 101).has("/problem/difference/elements", 1);
}

#[test]
fn a_result_that_changes_from_run_to_run_is_unstable() {
    let bench = Bench::on_pocl();
    let report = bench.replay(&bench.trace_of("unportable address")).is("mismatch");
    report.has("/problem/difference/unstable", true).says("/problem/message", "unstable");
}

#[test]
fn without_data_nothing_is_compared_and_that_is_said() {
    let bench = Bench::on_pocl();
    let (trace, _) = bench.trace_with("--no-data", &bench.command("unportable version"), 0);
    (bench.replay(&trace).is("match").has("/launches", 2))
        .has("/checks", json!({"exact": 0, "close": 0, "different": 0, "skipped": 2}));
    bench.command("cltape replay").arg(&trace).run().expect(0).prints("nothing could be compared");
}

#[test]
fn what_a_kernel_prints_stays_out_of_the_json() {
    let bench = Bench::on_pocl();
    let (trace, ran) = bench.trace_with("", &bench.command("unportable printf"), 0);
    ran.prints("} from a kernel");
    bench.replay(&trace).is("match").has("/launches", 1);
}

#[test]
fn work_that_no_trace_can_hold_is_incomplete() {
    let bench = Bench::on_pocl();
    let report = bench.replay(&bench.trace_of("unportable native")).is("incomplete");
    let report = report.has("/problem/function", "clEnqueueNativeKernel");
    report.says("/problem/message", "native kernel is code of the program");
}

#[test]
fn a_call_that_now_fails_is_named_with_its_error() {
    let roomy = pocl_with_gibibytes("2");
    for (program, lesser, function, error) in [
        ("large-buffer", pocl_with_gibibytes("1"), "clCreateBuffer", "CL_INVALID_BUFFER_SIZE"),
        ("largest-group", Bench::on(&[Driver::Oclgrind]), "clEnqueueNDRangeKernel", "INVALID_WORK"),
    ] {
        let trace = roomy.trace_of(&format!("unportable {program}"));
        let report = lesser.replay(&trace).is("failed").says("/problem/message", error);
        report.has("/problem/call", last_call(&roomy, &trace, function));
    }
}

#[test]
fn a_build_that_now_fails_comes_with_its_log() {
    let pocl = Bench::on_pocl();
    let trace = pocl.trace_of("unportable newest-compiler");
    (Bench::on(&[Driver::Oclgrind]).replay(&trace).is("failed"))
        .has("/problem/function", "clBuildProgram")
        .says("/problem/log", "this device is too old");
}

#[test]
fn a_recorded_failure_is_reproduced_or_gone_and_still_a_match() {
    let (small, roomy) = (pocl_with_gibibytes("1"), pocl_with_gibibytes("2"));
    let trace = small.trace_of("unportable large-buffer");
    small.replay(&trace).is("match").has("/recorded_failures", json!({"reproduced": 1, "gone": 0}));
    roomy.replay(&trace).is("match").has("/recorded_failures", json!({"reproduced": 0, "gone": 1}));
}

#[test]
fn a_crash_in_a_kernel_is_reproduced_and_names_it() {
    let bench = Bench::on_pocl();
    let (trace, _) = bench.trace_with("", &bench.command("endings kernel-crash"), 139);
    (bench.replay(&trace).is("crashed").has("/checks/exact", 1))
        .has("/problem/kernel", "wild_write")
        .says("/problem/message", "SIGSEGV");
}

#[test]
fn a_crash_in_a_driver_is_reproduced_on_that_driver_alone() {
    let faulty = Bench::on(&[Driver::Ceiling]);
    let (trace, _) = faulty.trace_with("--no-data", &faulty.command("ceiling"), 139);
    let kernel = faulty.dump(&trace.to_string_lossy(), "kernel")[0]["name"].take();
    (faulty.replay(&trace).is("crashed").has("/problem/kernel", kernel))
        .has("/problem/call", last_call(&faulty, &trace, "clEnqueueNDRangeKernel"));
    Bench::on_pocl().replay(&trace).is("match");
}

#[test]
fn a_program_that_was_killed_replays_as_far_as_it_came() {
    let bench = Bench::on_pocl();
    let (trace, _) = bench.trace_with("", &bench.command("endings kill 100"), 137);
    bench.replay(&trace).matches_wholly().has("/calls", 100);
}

#[test]
fn work_that_was_left_behind_a_gate_does_not_hang_the_replay() {
    let bench = Bench::on_pocl();
    bench.replay(&bench.trace_of("endings exit-pending")).matches();
}

fn times_out_in(scenario: &str, function: &str, kernel: &str) {
    let bench = Bench::on_pocl();
    let recording = bench.command(&format!("cltape record -o t -- endings {scenario}")).start();
    let is_stuck = || {
        let info = bench.run("cltape info t --format json");
        info.status == 0 && {
            let info = info.json();
            info["launches"] == 2 && info["unfinished"][0]["function"] == function
        }
    };
    wait_until(is_stuck);
    drop(recording);

    // The time that a replay needs to get there depends on the machine's load.
    let reports = [2, 10, 60].into_iter().map(|seconds| {
        let report = bench.replay_with(&format!("--timeout {seconds}"), &bench.path("t"));
        report.is("timeout")
    });
    let mut arrived = reports.filter(|report| report.json["launches"] == 2);
    let report = arrived.find(|report| report.json["problem"]["function"] == function);
    report.expect("it never hung there").has("/problem/kernel", kernel);
    assert!(!bench.has_processes());
}

#[test]
fn an_endless_kernel_times_out_and_leaves_no_process() {
    times_out_in("hang", "clFinish", "endless");
}

#[test]
fn a_gate_that_never_opens_times_out_and_leaves_no_process() {
    times_out_in("gate", "clWaitForEvents", "stir");
}
