//! `--keep-last`: a trace of a fixed size, which holds the end of the run with the state before it.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use cltape_format::read::Trace;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};

use crate::support::{Bench, Driver, Ran, Run, column, repository, wait_until};

const SIZE: u64 = 2 << 20;

fn keep(bench: &Bench, size: u64, program: &str) -> Ran {
    let ran = bench.run(&format!("cltape record -o t --keep-last {size} -- {program}"));
    assert!(bench.path("t").metadata().unwrap().len() <= size, "{ran}");
    ran
}

/// Returns what `info` says of it.
#[track_caller]
fn assert_replays(bench: &Bench, trace: &str) -> Value {
    let info = bench.info(trace);
    assert_eq!((&info["lacks_start"], &info["flaws"]), (&true.into(), &Value::Array(vec![])));
    bench.run(&format!("cltape replay {trace}")).expect(0).prints("match");
    info
}

fn analysis(bench: &Bench, trace: &str) -> Value {
    bench.run(&format!("cltape analyze {trace} --format json --fail-on never")).expect(0).json()
}

#[test]
fn a_crash_after_fifty_times_the_size_comes_back_in_the_same_launch() {
    let bench = Bench::on_pocl();
    keep(&bench, 1 << 20, "long_runs crash 800").expect(139).remarks("kept the end of the run");
    let launches = bench.info("t")["launches"].as_u64().unwrap();
    bench.run("cltape replay t").prints("the recorded crash came back");
    // The crash can meet the launch's own call or the wait after it.
    let replayed = bench.run("cltape replay t --format json").expect(1).json();
    assert_eq!(replayed["outcome"], "crashed");
    let in_flight = &replayed["problem"]["in_flight"];
    assert_eq!(column(in_flight, "first_launch"), [launches]);
    assert_eq!(column(in_flight, "launches"), [1]);
    let report = analysis(&bench, "t");
    assert_eq!(column(&report["findings"], "severity"), ["error"]);
    assert!(report["findings"][0].to_string().contains("long_runs.c"), "{report}");

    bench.run("cltape reduce t -o small").expect(0);
    assert!(bench.info("small")["calls"].as_u64() < bench.info("t")["calls"].as_u64());
    bench.run("cltape replay small").prints("crashed");
}

#[test]
fn the_end_of_each_job_replays_and_has_no_finding() {
    let bench = Bench::on_pocl();
    for job in
        ["stream", "churn", "kinds", "unawaited", "pipeline", "waiters", "threads", "processes"]
    {
        let program = format!("long_runs {job} 100");
        let ran = keep(&bench, SIZE, &program).expect(0);
        assert_eq!(ran.stdout, bench.run(&program).stdout);
        assert_eq!(ran.stderr.lines().count(), 1, "{ran}");
        assert!(assert_replays(&bench, "t")["launches"].as_u64() > Some(3), "{job}");
        let report = analysis(&bench, "t");
        assert_eq!(report["findings"], Value::Array(vec![]), "{job}");
        let unchecked = column(&report["not_checked"], "rule");
        assert!(["leak", "uninitialized-read"].iter().all(|&it| unchecked.contains(&it.into())));
    }
}

#[test]
fn a_device_with_memory_of_its_own_is_read_too() {
    for driver in [Driver::Discrete, Driver::Oclgrind] {
        let bench = Bench::on(&[driver]);
        keep(&bench, 1 << 20, "long_runs kinds 20").expect(0);
        assert_replays(&bench, "t");
    }
}

#[test]
fn the_other_commands_take_it_like_any_trace() {
    let bench = Bench::on_pocl();
    keep(&bench, 1 << 20, "long_runs kinds 40").expect(0);
    let report = bench.run("cltape sanitize t --format json").expect(0).json();
    assert_eq!(report["findings"], Value::Array(vec![]));
    assert_eq!(report["launches"]["checked"], bench.info("t")["launches"]);
    assert!(report["not_checked"].to_string().contains("--keep-last"));
    bench.run("cltape show t --launch 1").expect(0).prints("sum");
    for edit in ["cut t --launches 2 -o", "pack t -o"] {
        fs::remove_file(bench.path("made")).ok();
        bench.run(&format!("cltape {edit} made")).expect(0);
        assert_replays(&bench, "made");
    }
    bench.run("cltape export t -o exported").expect(0);
    bench.run("make -C exported").expect(0);
    bench.command("./repro").current_dir(bench.path("exported")).run().expect(0).prints("PASSED");
    let checked = bench.run("cltape check -o t --keep-last 1M -- long_runs stream 40").expect(0);
    assert!(format!("{checked}").contains("not everything could be checked"), "{checked}");
}

#[test]
fn a_short_run_is_kept_whole() {
    let bench = Bench::on_pocl();
    keep(&bench, SIZE, "long_runs stream 4").expect(0).remarks("recorded 1 process");
    bench.record("plain", "long_runs stream 4");
    assert_eq!(bench.info("t")["functions"], bench.info("plain")["functions"]);
    assert_eq!(analysis(&bench, "t")["complete"], true);
}

#[test]
fn memory_that_fills_most_of_the_size_is_still_kept() {
    let bench = Bench::on_pocl();
    let unchanged = keep(&bench, 4 << 20, "long_runs weights 100").expect(0);
    assert_eq!(unchanged.stderr.lines().count(), 1, "{unchanged}");
    assert_replays(&bench, "t");
    keep(&bench, 4 << 20, "long_runs large-state 50").expect(0).remarks("no room for two");
    assert_replays(&bench, "t");
}

#[test]
fn memory_beyond_the_size_is_told_at_once_and_never_passes() {
    let bench = Bench::on_pocl();
    // It takes no step, so only the creation can have shown it.
    keep(&bench, SIZE, "long_runs weights 0").expect(0).remarks("live memory alone");
    keep(&bench, SIZE, "long_runs weights 100").expect(0).remarks("no room for them");
    assert!(bench.info("t")["launches"].as_u64() > Some(0));
    bench.run("cltape replay t").prints("incomplete").prints("lacks the memory's contents");
    assert_eq!(analysis(&bench, "t")["findings"], Value::Array(vec![]));
}

#[test]
fn memory_from_arms_functions_is_read_through_them() {
    let bench = Bench::on(&[Driver::Extended]);
    keep(&bench, SIZE, "long_runs arm-svm 100").expect(0);
    let functions = &assert_replays(&bench, "t")["functions"];
    assert_eq!(functions["clEnqueueSVMMemcpyARM"], 2);
    assert_eq!(functions["clEnqueueSVMMemcpy"], Value::Null);
}

#[test]
fn a_command_behind_a_user_event_is_not_waited_for() {
    let bench = Bench::on_pocl();
    keep(&bench, SIZE, "long_runs gated 100").expect(0).remarks("never idle");
    assert!(bench.info("t")["launches"].as_u64() > Some(0));
    bench.run("cltape replay t").prints("incomplete").prints("never idle");
    assert_eq!(analysis(&bench, "t")["findings"], Value::Array(vec![]));
}

/// Checks that the trace has the end of the run, where every call has returned.
#[track_caller]
fn assert_ends_well(bench: &Bench) {
    let info = bench.info("t");
    assert_eq!((&info["lacks_start"], &info["flaws"]), (&true.into(), &json!([])));
    assert_eq!(
        (&info["unfinished"], &info["functions"]["clReleaseContext"]),
        (&json!([]), &json!(1))
    );
    assert_eq!(analysis(bench, "t")["findings"], json!([]));
}

#[test]
fn a_thread_that_waits_or_builds_all_the_while_costs_nothing() {
    let bench = Bench::on_pocl();
    for job in ["waiter 100", "builder"] {
        let ran = keep(&bench, 1 << 20, &format!("long_runs {job}")).expect(0);
        assert_eq!(ran.stderr.lines().count(), 1, "{ran}");
        assert_ends_well(&bench);
        assert_replays(&bench, "t");
        fs::remove_file(bench.path("packed")).ok();
        bench.run("cltape pack t -o packed").expect(0);
        assert_eq!(assert_replays(&bench, "packed")["calls"], bench.info("t")["calls"]);
    }
}

#[test]
fn a_call_that_spans_snapshots_is_in_the_trace_once() {
    let bench = Bench::on_pocl();
    // These steps make a snapshot due, but leave room for the start.
    keep(&bench, SIZE, "long_runs waiter 20").expect(0);
    bench.record("plain", "long_runs waiter 20");
    assert_eq!(bench.info("t")["functions"], bench.info("plain")["functions"]);
    assert_eq!(analysis(&bench, "t")["findings"], json!([]));

    keep(&bench, 1 << 20, "long_runs waiter-and-crash 200").expect(139);
    let info = bench.info("t");
    assert_eq!(info["flaws"], json!([]));
    // The older is the other thread's.
    let unfinished = column(&info["unfinished"], "call");
    assert!(unfinished.len() <= 2 && unfinished[0].as_u64() < Some(30), "{unfinished:?}");
    bench.run("cltape replay t").prints("the recorded crash came back");
}

#[test]
fn a_job_that_runs_in_callbacks_keeps_its_end() {
    let bench = Bench::on_pocl();
    keep(&bench, SIZE, "long_runs chain 200").expect(0);
    assert_ends_well(&bench);
    assert_replays(&bench, "t");
}

#[test]
fn shared_memory_that_the_host_writes_during_a_snapshot_is_stored_whole() {
    let bench = Bench::on_pocl();
    // A write must meet the very moment.
    for _ in 0..5 {
        keep(&bench, SIZE, "long_runs host-writes 200").expect(0);
        assert_replays(&bench, "t");
    }
}

#[test]
fn a_wait_beside_a_thread_at_work_is_no_hang() {
    let bench = Bench::on_pocl();
    keep(&bench, SIZE, "long_runs waiter-and-kill 100").expect(137);
    bench.run("cltape replay t").expect(0).prints("was waiting for a user event");
}

#[test]
fn a_thread_that_keeps_the_device_costs_only_the_contents() {
    let bench = Bench::on_pocl();
    for (job, function) in [("finisher", "clFinish"), ("callback", "clBuildProgram")] {
        keep(&bench, SIZE, &format!("long_runs {job} 100")).expect(0).remarks("never idle");
        assert_ends_well(&bench);
        assert!(bench.info("t")["functions"][function].is_u64());
    }
}

#[test]
fn calls_without_data_and_processes_that_have_ended_are_dropped_too() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t --keep-last 512K --no-data -- load calls 20000").expect(0);
    assert!(assert_replays(&bench, "t")["calls"].as_u64() < Some(60_000));
    fs::write(bench.path("jobs"), "for job in $(seq 12); do long_runs stream 2; done").unwrap();
    keep(&bench, 512 << 10, "sh jobs").expect(0);
    let processes = column(&assert_replays(&bench, "t")["process_list"], "process");
    assert!(processes.len() < 12 && processes.contains(&12.into()), "{processes:?}");
}

/// Kills the program, `record` and then the program, or both at once.
fn kill_at_random(rounds: u64) {
    let bench = Bench::on_pocl();
    for round in 0..rounds {
        let job = ["stream", "threads", "processes", "churn"][round as usize % 4];
        fs::remove_file(bench.path("t")).ok();
        let line = format!("cltape record -o t --keep-last {SIZE} -- long_runs {job} 1000000");
        let started = bench.command(&line).start();
        let open = || Trace::open(&bench.path("t")).ok();
        wait_until(|| open().is_some_and(|trace| trace.lacks_start()));
        if round % 3 == 1 {
            kill_process(started.pid(), Signal::KILL).unwrap();
        }
        sleep(Duration::from_micros(round.wrapping_mul(0x9e37_79b9) % 40_000));
        if round % 3 == 2 && job != "processes" {
            let children = format!("/proc/{0}/task/{0}/children", started.child.id());
            let first = fs::read_to_string(children).unwrap();
            let program = first.split(' ').next().unwrap().parse().unwrap();
            kill_process(Pid::from_raw(program).unwrap(), Signal::KILL).unwrap();
        } else {
            kill_process_group(started.pid(), Signal::KILL).unwrap();
        }
        started.finish();
        assert!(open().unwrap().file_size() <= SIZE);
        assert_eq!(bench.info("t")["flaws"], Value::Array(vec![]), "round {round}");
        let replayed = bench.run("cltape replay t --format json").json();
        assert_eq!(replayed["outcome"], "match", "round {round}: {replayed}");
    }
}

#[test]
fn it_is_whole_after_a_kill_at_any_moment() {
    let rounds = std::env::var("KEEP_LAST_KILLS").map_or(24, |rounds| rounds.parse().unwrap());
    kill_at_random(rounds);
}

#[test]
fn damage_is_reported() {
    let bench = Bench::on_pocl();
    keep(&bench, 1 << 20, "long_runs stream 40").expect(0);
    let mut bytes = fs::read(bench.path("t")).unwrap();
    bytes[4096..8192].fill(0);
    fs::write(bench.path("t"), bytes).unwrap();
    assert!(bench.info("t")["flaws"].to_string().contains("damaged"));
}

#[test]
fn bad_sizes_are_refused_and_a_plain_recording_names_the_option() {
    let bench = Bench::on_pocl();
    bench.run("cltape record --keep-last 100K -- true").expect(2).remarks("at least 512K");
    bench.run("cltape record --keep-last 1M --max-size 2M -- true").expect(2).remarks("--max-size");
    let plain = bench.run("cltape record -o t --max-size 256K -- long_runs stream 10");
    plain.expect(0).remarks("--keep-last SIZE");
}

#[test]
fn the_stored_call_that_spans_segments_has_its_exit() {
    let bench = Bench::on(&[]);
    fs::copy(repository().join("traces/grown/waiter.cltape"), bench.path("t")).unwrap();
    assert_ends_well(&bench);
    let info = bench.info("t");
    // One for each launch, and the other thread's.
    assert_eq!(info["functions"]["clWaitForEvents"], 2836);
    assert_eq!((&info["calls"], &info["launches"]), (&11369.into(), &2835.into()));
}

#[test]
fn the_stored_ring_opens_whole() {
    let bench = Bench::on_pocl();
    fs::copy(repository().join("traces/grown/ring.cltape"), bench.path("t")).unwrap();
    let info = assert_replays(&bench, "t");
    assert_eq!((&info["calls"], &info["launches"]), (&3886.into(), &114.into()));
    assert_eq!(bench.dump("t", "resumed").len(), 1);
}
