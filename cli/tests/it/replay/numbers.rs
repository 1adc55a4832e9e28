//! Results as numbers: what is close, how a difference is told, and what is saved and timed.

use std::fs;

use serde_json::json;

use crate::round_trip::Report;
use crate::support::{Bench, Driver, Run};

fn on_oclgrind(scenario: &str, options: &str) -> Report {
    let pocl = Bench::on_pocl();
    let trace = pocl.trace_of(&format!("drift {scenario}"));
    Bench::on(&[Driver::Oclgrind]).replay_with(options, &trace).about(scenario)
}

#[test]
fn rounding_is_close_unless_exactness_is_asked_for() {
    for scenario in
        ["rounding", "three-ulps", "special-values", "struct-rounding", "read-as-integers"]
    {
        let checks = json!({"exact": 0, "close": 1, "different": 0, "skipped": 0});
        on_oclgrind(scenario, "").is("match").has("/checks", checks);
        on_oclgrind(scenario, "--exact").is("mismatch");
    }
}

#[test]
fn each_bound_replaces_the_usual_tolerance() {
    // Three steps are 3.6e-7 of 1, and 9.2e-5 at 256.
    for (loose, tight) in
        [("--ulps 3", "--ulps 2"), ("--rtol 4e-7", "--rtol 3e-7"), ("--atol 1e-4", "--atol 9e-5")]
    {
        on_oclgrind("three-ulps", loose).is("match");
        on_oclgrind("three-ulps", tight).is("mismatch");
    }
    Bench::on_pocl().run("cltape replay t --rtol=-1").expect(2).remarks("not negative");
}

#[test]
fn integers_must_be_equal_whatever_the_tolerance() {
    (on_oclgrind("three-units", "--rtol 1").is("mismatch"))
        .has("/problem/difference/type", "int")
        .has("/problem/difference/elements", 256);
    (on_oclgrind("struct-integer", "").is("mismatch"))
        .has("/problem/difference/type", "int")
        .has("/problem/difference/first/offset", 2 * 16 + 12);
}

#[test]
fn a_difference_names_its_buffer_its_writer_and_its_first_and_worst_element() {
    let sample = |index: u64, actual| json!({"index": index, "offset": 4 * index, "expected": "2.0", "actual": actual});
    let pocl = Bench::on_pocl();
    pocl.record("t", "drift outliers");
    let calls = pocl.dump("t", "call");
    let last = |name| &calls.iter().rfind(|call| call["function"] == name).unwrap()["call"];
    let report = Bench::on(&[Driver::Oclgrind]).replay(&pocl.path("t")).is("mismatch");
    let buffer = report.json["problem"]["difference"]["buffer"].as_u64().unwrap();
    assert_eq!(calls[buffer as usize - 1]["function"], "clCreateBuffer");
    // The read is of a copy, which keeps its writer.
    let difference = json!({
        "buffer": buffer, "launch": last("clEnqueueNDRangeKernel"), "kernel": "k", "type": "float",
        "size": 4096, "elements": 2, "first": sample(7, "2.5"), "worst": sample(90, "6.0"),
        "unstable": false, "launch_number": 1, "argument": "data",
    });
    report.has("/problem/difference", difference);
}

#[test]
fn saved_outputs_are_typed_arrays_that_numpy_reads() {
    let bench = Bench::on_pocl();
    bench.record("t", "drift outliers");
    bench.run("cltape replay t --save-outputs out/put").expect(0).prints("saved 1 read-back");
    let files: Vec<_> = fs::read_dir(bench.path("out/put")).unwrap().collect();
    let [Ok(file)] = &files[..] else { panic!("{files:?}") };
    let script = "import numpy, sys; a = numpy.load(sys.argv[1]); print(a.dtype, a.shape, a.sum())";
    let mut python = bench.command("/usr/bin/python3 -c");
    python.arg(script).arg(file.path()).run().expect(0).prints("float32 (1024,) 512.0");
    bench.run("cltape replay t --save-outputs t/no").refuses("cannot write t/no");
}

#[test]
fn timing_sets_each_kernel_beside_its_recording() {
    let bench = Bench::on_pocl();
    let (timed, _) = bench.trace_with("--timing", &bench.command("drift rounding"), 0);
    (bench.replay_with("--timing", &timed).matches())
        .has("/timing/0/kernel", "relax")
        .has("/timing/0/recorded/launches", 20)
        .has("/timing/0/replayed/launches", 20);
    bench.record("untimed", "drift rounding");
    bench.run("cltape replay untimed --timing").expect(0).prints("relax").prints("holds no times");
}

#[test]
fn what_a_device_lacks_is_named_with_its_call_before_the_replay() {
    let pocl = Bench::on_pocl();
    for (program, function, lack) in [
        ("svm coarse", "clSVMAlloc", "no support for SVM"),
        ("unportable largest-group", "clEnqueueNDRangeKernel", "beyond the limit of 1024"),
    ] {
        let trace = pocl.trace_of(program);
        let oclgrind = Bench::on(&[Driver::Oclgrind]);
        let report = oclgrind.replay(&trace).has("/obstacles/0/function", function);
        let call = report.json["obstacles"][0]["call"].clone();
        report.has("/problem/call", call.clone());
        let ran = oclgrind.command("cltape replay").arg(&trace).run().expect(1);
        ran.remarks(&format!("warning: call {call}, {function}")).remarks(lack);
    }
    let tiles = pocl.trace_of("limits local-memory 65536");
    Bench::on(&[Driver::Oclgrind]).replay(&tiles).says("/obstacles", "cltape record --emulate");
    let doubles = pocl.trace_of("drift doubles");
    Bench::on(&[Driver::Rusticl]).replay(&doubles).says("/obstacles", "fp64 is not available");
    let guarded = pocl.trace_of("features doubles fixed");
    Bench::on(&[Driver::Rusticl]).replay(&guarded).has("/obstacles", serde_json::json!([]));
}

#[test]
fn a_long_replay_shows_progress_on_a_terminal_only() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t --timeout 3 -- endings hang").expect(124);
    let replay = "cltape replay t --timeout 3";
    bench
        .command("script --quiet --return /dev/null --command")
        .arg(replay)
        .env("TERM", "xterm")
        .run()
        .prints("replaying, ");
    assert_eq!(bench.run(replay).expect(1).stderr, "");
}
