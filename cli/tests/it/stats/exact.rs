//! Figures and thresholds, on traces with known times.

use cltape_format::api::Function;
use serde_json::{Value, json};

use super::script::{START, Script};
use super::{named, number, stats};
use crate::support::{Bench, column};

const SECOND: u64 = 1_000_000;

#[track_caller]
fn assert_seconds(value: &Value, keys: &[&str], expected: &[f64]) {
    let is_close = |(key, expected): (&&str, &f64)| (number(&value[key]) - expected).abs() < 1e-4;
    assert!(keys.iter().zip(expected).all(is_close), "expected {keys:?} {expected:?} in {value:#}");
}

/// A build, a slow query, and five launches with a read each. The first compiles for 3 s.
fn job(bench: &Bench, trace: &str, is_timed: bool, read_seconds: u64) {
    let mut script = Script::start(bench, trace);
    script.build("source", 7 * SECOND);
    script.call(Function::clGetProgramInfo, &[], 47 * SECOND);
    let kernel = script.kernel("step");
    for delay in [3 * SECOND, 0, 0, 0, 0] {
        let launch = script.launch(kernel);
        let read = script.read(4 << 30, delay + (2 + read_seconds) * SECOND);
        if is_timed {
            let turn = delay + 2 * SECOND;
            script.time(launch, delay, turn);
            script.time(read, turn, turn + read_seconds * SECOND);
        }
    }
    script.end();
}

#[test]
fn the_wall_time_is_split_and_a_compiling_launch_stands_apart() {
    let bench = Bench::on(&[]);
    job(&bench, "t", true, 1);
    let stats = stats(&bench, "t");
    let parts =
        ["program", "builds", "other_calls", "first_launches", "kernels", "transfers", "unsplit"];
    assert_seconds(&stats["split"], &parts, &[1000.0, 7.0, 47.0, 3.0, 10.0, 5.0, 0.0]);
    let figures = ["launches", "seconds", "median", "max", "first_launch"];
    assert_seconds(&stats["kernels"][0], &figures, &[5.0, 10.0, 2.0, 2.0, 3.0]);
    assert_seconds(&stats["devices"][0], &["busy"], &[15.0]);
    assert_eq!(stats["functions"][0]["function"], "clGetProgramInfo");
    assert_eq!(stats["not_known"], json!([]));
    let text =
        bench.run("cltape stats t").expect(0).prints("mostly clGetProgramInfo").prints(" 4 GiB/s");
    assert!(text.stdout.lines().count() < 40);
}

#[test]
fn without_device_times_a_shared_wait_is_not_split() {
    let bench = Bench::on(&[]);
    job(&bench, "t", false, 1);
    let stats = stats(&bench, "t");
    assert_seconds(&stats["split"], &["kernels", "transfers", "unsplit"], &[0.0, 0.0, 18.0]);
    assert_eq!(
        (&stats["kernels"][0]["timed"], &stats["devices"][0]["busy"]),
        (&json!(0), &Value::Null)
    );
    bench.run("cltape stats t").expect(0).prints("not known: how busy a device was");
}

#[test]
fn without_device_times_a_wait_for_one_kernel_shows_its_time() {
    let bench = Bench::on(&[]);
    let mut script = Script::start(&bench, "t");
    let kernel = script.kernel("step");
    for seconds in [22, 2, 2, 2] {
        script.launch(kernel);
        script.launch(kernel);
        script.wait(seconds * SECOND);
    }
    script.end();
    let stats = stats(&bench, "t");
    assert_seconds(&stats["kernels"][0], &["seconds", "max", "first_launch"], &[8.0, 1.0, 20.0]);
    assert_seconds(&stats["split"], &["kernels", "first_launches"], &[8.0, 20.0]);
}

#[test]
fn overlapping_calls_share_the_wall_time_and_a_hang_lasts_to_the_end() {
    let bench = Bench::on(&[]);
    let mut first = Script::start(&bench, "t");
    let mut second = first.second_process();
    first.build("source", 10 * SECOND);
    first.end();
    let kernel = second.kernel("endless");
    second.launch(kernel);
    second.hang();
    second.now += 30 * SECOND;
    second.end();
    let stats = stats(&bench, "t");
    assert_seconds(&stats["split"], &["builds", "kernels"], &[5.0, 25.0]);
    assert_seconds(&named(&stats["functions"], "function", "clFinish"), &["seconds"], &[30.0]);
    assert_eq!(stats["kernels"][0]["timed"], 0);
    bench.run("cltape stats t").expect(0).prints("never returned");
}

#[test]
fn advice_begins_at_a_twentieth_of_the_run() {
    let bench = Bench::on(&[]);
    for (seconds, rules) in [(99, json!([])), (101, json!(["repeated-build"]))] {
        let mut script = Script::start(&bench, "t");
        script.build("source", 200 * SECOND);
        script.build("another", 200 * SECOND);
        script.build("source", seconds * SECOND);
        script.now = 2 * START;
        script.end();
        let advice = &stats(&bench, "t")["advice"];
        assert_eq!(json!(column(advice, "rule")), rules);
        assert!(column(advice, "seconds").iter().all(|it| (number(it) - 101.0).abs() < 1e-4));
    }
}

#[test]
fn overlapping_gains_only_the_shorter_of_the_two_turns() {
    let bench = Bench::on(&[]);
    for (device, host, gain) in [(30, 100, Some(300.0)), (100, 30, Some(300.0)), (1, 100, None)] {
        let mut script = Script::start(&bench, "t");
        let kernel = script.kernel("step");
        for _ in 0..12 {
            script.launch(kernel);
            script.wait(device * SECOND);
            script.now += host * SECOND;
        }
        script.end();
        let advice = named(&stats(&bench, "t")["advice"], "rule", "idle-device");
        assert_eq!(advice["seconds"].as_f64().map(f64::round), gain);
    }
}

#[test]
fn devices_that_take_turns_are_idle() {
    let bench = Bench::on(&[]);
    for (waits_between, gain) in [(true, Some(270.0)), (false, None)] {
        let mut script = Script::start(&bench, "t");
        let (kernel, mut other) = (script.kernel("step"), script.add_device());
        for _ in 0..10 {
            script.launch(kernel);
            if waits_between {
                script.wait(30 * SECOND);
            }
            script.switch(&mut other);
            script.launch(kernel);
            script.wait(50 * SECOND);
            script.switch(&mut other);
            script.wait(0);
        }
        script.end();
        let advice = named(&stats(&bench, "t")["advice"], "rule", "idle-device");
        assert_eq!(advice["seconds"].as_f64().map(f64::round), gain);
    }
}

#[test]
fn a_few_small_buffers_are_no_waste_and_many_are() {
    let bench = Bench::on(&[]);
    for (buffers, rules) in [(10, json!([])), (200, json!(["small-transfers"]))] {
        let mut script = Script::start(&bench, "t");
        let kernel = script.kernel("step");
        for _ in 0..20 {
            script.launch(kernel);
            (0..buffers).for_each(|_| _ = script.read(64, SECOND));
        }
        script.end();
        assert_eq!(json!(column(&stats(&bench, "t")["advice"], "rule")), rules);
    }
}

#[test]
fn two_traces_show_what_changed() {
    let bench = Bench::on(&[]);
    job(&bench, "old", true, 9);
    job(&bench, "new", true, 1);
    let text = bench.run("cltape stats old new").expect(0).stdout;
    for start in ["waits for transfers", "clEnqueueReadBuffer", "download"] {
        assert!(
            text.lines().any(|line| line.starts_with(start) && line.contains("-40.0 s")),
            "{text}"
        );
    }
    let both = bench.run("cltape stats old new --format json").expect(0).json();
    assert_eq!(both["after"], stats(&bench, "new"));
    assert_seconds(&both["changes"], &["seconds"], &[-40.0]);
    assert_eq!(both["changes"]["functions"][0]["name"], "clEnqueueReadBuffer");
}

#[test]
fn names_from_a_trace_cannot_steer_a_terminal() {
    let bench = Bench::on(&[]);
    let mut script = Script::start(&bench, "t");
    let kernel = script.kernel("a\u{1b}[2J");
    script.launch(kernel);
    script.end();
    for traces in ["t", "t t"] {
        let ran = bench.run(&format!("cltape stats {traces}")).expect(0).prints("a\\u{1b}[2J");
        assert!(!ran.stdout.contains('\u{1b}'));
    }
}
