//! However a process ends, its calls are in the trace, and so is its end.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Bench, Driver, Run, column};

fn ends(bench: &Bench, trace: &str) -> Vec<String> {
    let processes = bench.info(trace)["process_list"].take();
    let describe = |end: &Value| match (&end["exit_code"], &end["signal"]) {
        _ if end["timed_out"] == true => "timeout".to_owned(),
        _ if end["replaced"] == true => "exec".to_owned(),
        (code, Value::Null) => format!("exit {code}"),
        (_, signal) => format!("signal {signal}"),
    };
    column(&processes, "end").iter().map(describe).collect()
}

#[test]
fn a_program_that_dies_after_n_calls_leaves_exactly_n() {
    let bench = Bench::on_pocl();
    for (scenario, signal) in [("kill", 9), ("segv", 11), ("threads", 9)] {
        for calls in [1, 7, 1000, 50_000] {
            let line = format!("cltape record -o t -- endings {scenario} {calls}");
            bench.run(&line).expect(128 + signal).remarks("endings was killed by SIG");
            let info = bench.info("t");
            assert_eq!(info["calls"], calls, "{line}");
            assert_eq!((&info["unfinished"], &info["flaws"]), (&json!([]), &json!([])), "{line}");
            assert_eq!(ends(&bench, "t"), [format!("signal {signal}")]);
        }
    }
}

#[test]
fn the_same_holds_on_other_drivers() {
    for driver in [Driver::Oclgrind, Driver::Rusticl] {
        let bench = Bench::on(&[driver]);
        bench.run("cltape record -o t -- endings kill 300").expect(137);
        assert_eq!(bench.info("t")["calls"], 300, "{driver:?}");
    }
}

#[test]
fn a_crash_inside_the_driver_leaves_that_call_unfinished() {
    let bench = Bench::on(&[Driver::Ceiling]);
    bench.run("cltape record -o t -- ceiling").expect(139);
    let info = bench.info("t");
    assert_eq!(column(&info["unfinished"], "function"), ["clEnqueueNDRangeKernel"]);
    assert_eq!(info["unfinished"][0]["call"], info["calls"]);
    bench.run("cltape dump t").prints("<unfinished>");
}

#[test]
fn exits_are_recorded_with_and_without_exit_handlers() {
    let bench = Bench::on_pocl();
    for scenario in ["plain", "_exit", "atexit", "fork-idle-child", "close-descriptors"] {
        bench.record("t", &format!("processes {scenario}"));
        assert_eq!(ends(&bench, "t"), ["exit 0"], "{scenario}");
    }
}

#[test]
fn exec_ends_one_process_and_begins_another() {
    let bench = Bench::on_pocl();
    bench.record("t", "processes exec").remarks("recorded 2 processes");
    assert_eq!(ends(&bench, "t"), ["exec", "exit 0"]);
}

#[test]
fn the_ends_of_grandchildren_are_recorded() {
    let bench = Bench::on_pocl();
    // The first is an orphan by the time it dies, and the second a zombie that nobody reaps.
    let script = "(endings segv 5 &) | cat; mkfifo pipe; endings kill 5 > pipe & exec cat pipe";
    bench.command("cltape record -o t -- sh -c").arg(script).run().expect(0);
    assert_eq!(ends(&bench, "t"), ["signal 11", "signal 9"]);
}

#[test]
fn a_death_that_its_parent_saw_first_is_recorded_at_its_time() {
    let bench = Bench::on_pocl();
    let script = "endings kill 5; processes plain";
    bench.command("cltape record -o t -- sh -c").arg(script).run().expect(0);
    let ends = bench.dump("t", "end");
    assert!(ends[0]["time"].as_u64() < ends[1]["time"].as_u64());
    assert!(ends[0]["time"].as_u64() > bench.dump("t", "call")[4]["exited"].as_u64());
    // Older kernels forget the status of a process that has been reaped.
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split('.').map_while(|part| part.parse().ok()).collect();
    assert!(ends[0]["signal"] == 9 || version < vec![6, 15], "{}", ends[0]);
}

#[test]
fn many_short_processes_do_not_use_up_descriptors() {
    let bench = Bench::on(&[]);
    let program = "for i in $(seq 300); do (endings kill 1 &) | cat; done";
    let script = format!("ulimit -n 48; cltape record -o t -- sh -c '{program}'");
    bench.command("sh -c").arg(script).run().expect(0).remarks("recorded 300 processes");
    assert_eq!(ends(&bench, "t"), vec!["signal 9"; 300]);
}

#[test]
fn a_daemon_that_starts_late_joins_the_trace() {
    let bench = Bench::on_pocl();
    bench.record("t", "processes daemon").prints("daemon");
    assert_eq!(ends(&bench, "t"), ["exit 0", "exit 0"]);
}

#[test]
fn record_returns_with_the_program_and_tells_of_those_that_live_on() {
    let bench = Bench::on_pocl();
    let script = "mkfifo said; endings gate > said 2> /dev/null & read line < said; exit 3";
    let started = bench.command("cltape record -o t -- sh -c").arg(script).start();
    let group = started.pid();
    let ran = started.finish();
    rustix::process::kill_process_group(group, rustix::process::Signal::KILL).unwrap();
    ran.expect(3).remarks("1 process still running");
}

#[test]
fn the_timeout_names_the_call_that_hung() {
    let bench = Bench::on_pocl();
    // With its kernel in the driver's cache, the program reaches the hang at once.
    bench.record("t", "endings exit-pending");
    bench.run("cltape record -o t --timeout 10 -- endings gate").expect(124).remarks("timeout");
    assert_eq!(column(&bench.info("t")["unfinished"], "function"), ["clWaitForEvents"]);
    assert_eq!(ends(&bench, "t"), ["timeout"]);
}

#[test]
fn the_timeout_kills_daemons_and_stopped_processes_too() {
    let bench = Bench::on(&[]);
    let script = "trap '' TERM; (setsid sleep 600 &); sh -c 'kill -STOP $$' & sleep 600";
    bench.command("cltape record -o t --timeout 0.5 -- sh -c").arg(script).run().expect(124);
    assert!(!bench.has_processes());
}

#[test]
fn the_timeout_spares_a_child_that_is_not_the_programs() {
    let bench = Bench::on(&[]);
    let script = "exec > >(cat; echo spared); exec cltape record -o t --timeout 0.2 -- sleep 600";
    bench.command("bash -c").arg(script).stdin(Stdio::null()).run().expect(124).prints("spared");
}

#[test]
fn a_program_that_ends_in_time_keeps_its_status() {
    let bench = Bench::on(&[]);
    bench.command("cltape record -o t --timeout 1e9 -- sh -c").arg("exit 7").run().expect(7);
    for seconds in ["0", "soon", "inf"] {
        let line = format!("cltape record --timeout {seconds} -- true");
        bench.run(&line).expect(2).remarks("positive number");
    }
}
