//! `cltape reduce`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::round_trip::Report;
use crate::support::{Bench, Driver, Ran, Run, repository, wait_until};

const SEGFAULT: i32 = 139;

/// The trace is `t`, and what is made of it is `small`.
impl Bench {
    #[track_caller]
    fn recording(self, program: &str, status: i32) -> Self {
        self.run(&format!("cltape record -o t -- {program}")).expect(status);
        self
    }

    fn holding(self, case: &str) -> Self {
        fs::copy(repository().join(format!("traces/{case}.cltape")), self.path("t")).unwrap();
        self
    }

    fn sharing(self, other: &Self) -> Self {
        fs::copy(other.path("t"), self.path("t")).unwrap();
        self
    }

    fn reduce(&self, options: &str) -> Ran {
        self.run(&format!("cltape reduce t -o small {options}"))
    }

    #[track_caller]
    fn small_replay(&self, options: &str) -> Report {
        self.replay_with(options, &self.path("small"))
    }

    #[track_caller]
    fn assert_small(&self, most_calls: u64, launches: u64) {
        let info = self.info("small");
        let is_small =
            info["calls"].as_u64().unwrap() <= most_calls && info["launches"] == launches;
        assert!(is_small, "{}", self.run("cltape dump small"));
    }

    fn uses(&self, function: &str) -> u64 {
        self.info("small")["functions"][function].as_u64().unwrap_or(0)
    }

    /// The errors and warnings of `small`, as `rule severity`.
    fn small_findings(&self, options: &str) -> BTreeSet<String> {
        let report = self.run(&format!("cltape analyze small --format json {options}")).json();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let grave =
            report["findings"].as_array().unwrap().iter().filter(|f| f["severity"] != "note");
        grave
            .map(|found| format!("{} {}", text(&found["rule"]), text(&found["severity"])))
            .collect()
    }

    /// Gives its commands a temporary folder of their own.
    fn tidy(self) -> Self {
        let folder = self.path("tmp");
        fs::create_dir(&folder).unwrap();
        self.with("TMPDIR", folder)
    }

    fn temporary_files(&self) -> Vec<String> {
        let paths = glob::glob(&format!("{}/**/*cltape-*", self.path(".").display())).unwrap();
        paths.flatten().map(|path| path.file_name().unwrap().to_str().unwrap().into()).collect()
    }
}

/// Reduces a scenario that crashes in a kernel. The result must be a valid program that does too.
#[track_caller]
fn crash(scenario: &str, kernel: &str) -> Bench {
    let bench = Bench::on_pocl().recording(&format!("histories {scenario}"), SEGFAULT);
    bench.reduce("").expect(0).remarks("keeping a crash").prints("--keep failure");
    bench.assert_small(16, 1);
    let report = bench.small_replay("").is("crashed");
    report.has("/problem/kernel", kernel).says("/problem/message", "SIGSEGV");
    assert_eq!(bench.small_findings(""), ["unfinished-call error".to_owned()].into());
    bench
}

#[test]
fn a_crash_after_2000_launches_loses_them_all() {
    let bench = crash("independent", "fault_at_once");
    assert_eq!([bench.uses("clBuildProgram"), bench.uses("clEnqueueWriteBuffer")], [1, 0]);
    bench.run("cltape dump small").expect(0).prints("at histories.c:").prints("name=\"goal\"");
}

#[test]
fn a_crash_that_needs_what_2000_launches_left_gets_it_by_one_upload() {
    assert_eq!(crash("accumulated", "fault_at_goal").uses("clEnqueueWriteBuffer"), 1);
}

#[test]
fn the_launch_to_blame_is_found_among_those_in_flight() {
    crash("midway 300", "advance_to_fault");
}

#[test]
fn the_same_signal_from_another_kernel_is_another_failure() {
    assert_eq!(crash("decoy 50", "fault_at_goal").uses("clEnqueueWriteBuffer"), 1);
}

#[test]
fn images_and_shared_memory_are_uploaded_too() {
    assert_eq!(crash("images 50", "paint").uses("clEnqueueWriteImage"), 1);
    assert_eq!(crash("svm 50", "advance_to_fault").uses("clEnqueueSVMMemcpy"), 1);
}

#[test]
fn threads_and_events_go() {
    let calls = crash("threads 50", "fault_at_goal").dump("small", "call");
    assert!(
        calls.iter().all(|call| call["thread"].is_u64() && call["thread"] == calls[0]["thread"])
    );
    let bench = crash("queues 50", "fault_at_goal");
    assert_eq!(bench.uses("clCreateUserEvent"), 0);
    bench.run("cltape dump small").prints("num_events=0, event_wait_list=NULL, event=NULL)");
}

#[test]
fn a_driver_that_dies_of_its_live_buffers_keeps_them_with_their_contents() {
    let faulty = Bench::on(&[Driver::Ceiling]).holding("ceiling");
    faulty.reduce("").expect(0);
    assert_eq!([faulty.uses("clCreateBuffer"), faulty.uses("clEnqueueFillBuffer")], [23, 22]);
    faulty.small_replay("").is("crashed").has("/problem/function", "clEnqueueNDRangeKernel");

    let sound = Bench::on_pocl().sharing(&faulty);
    sound.reduce("").refuses("does not reproduce");
    assert!(!sound.path("small").exists());
}

#[test]
fn a_crash_that_comes_by_chance_needs_runs() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t -- histories sometimes 50");
    bench.reduce("--runs 30").expect(0).prints("`fault_by_chance`");
    bench.assert_small(16, 1);
}

#[test]
fn a_refused_allocation_is_a_failure_where_it_is_refused_again() {
    let bench =
        Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1").recording("histories refused 50", 0);
    bench.reduce("").expect(0).prints("clCreateBuffer: it returns CL_INVALID_BUFFER_SIZE");
    bench.assert_small(4, 0);
    bench.small_replay("").has("/recorded_failures", json!({"reproduced": 1, "gone": 0}));

    let roomy = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "2").sharing(&bench);
    roomy.reduce("").refuses("findings to --keep: allocation-too-large");
}

#[test]
fn a_call_that_fails_only_under_emulation_is_kept_with_both_processes() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1").holding("two_processes");
    let profile = bench.run("cltape devices --format json").expect(0).stdout;
    fs::write(bench.path("card"), profile).unwrap();
    let ran = bench.reduce("--emulate card").expect(0);
    ran.prints("--keep failure").prints("cltape replay small --emulate card");
    assert_eq!(bench.info("small")["processes"], 2);
    bench
        .small_replay("--emulate card")
        .is("failed")
        .says("/problem/message", "ALLOCATION_FAILURE");
    bench.small_replay("").is("match");
}

/// A wrong result on Oclgrind must still be the right one on PoCL.
#[track_caller]
fn mismatch(program: &str, drivers: &[Driver<'_>]) -> Bench {
    let pocl = Bench::on_pocl().recording(program, 0);
    let bench = Bench::on(drivers).sharing(&pocl);
    bench.reduce("--device oclgrind").expect(0).prints("--keep mismatch");
    bench.small_replay("--device oclgrind").is("mismatch");
    pocl.replay(&bench.path("small")).matches_wholly();
    bench
}

#[test]
fn beside_the_recorded_device_a_wrong_result_shrinks_to_its_launch_and_the_last_writer() {
    mismatch("histories drift 40", &[Driver::Pocl, Driver::Oclgrind]).assert_small(20, 2);
}

#[test]
fn a_wrong_result_in_a_host_ptr_shrinks_too() {
    mismatch("histories in-place 40", &[Driver::Pocl, Driver::Oclgrind]).assert_small(14, 1);
}

#[test]
fn without_that_device_only_recorded_bytes_replace_a_history() {
    mismatch("histories checkpoint 40", &[Driver::Oclgrind]).assert_small(13, 1);
    mismatch("histories drift 40", &[Driver::Oclgrind]).assert_small(140, 81);
}

#[test]
fn a_finding_needs_no_device() {
    for (case, finding, processes) in [
        ("two_processes", "oversubscription error", 2),
        ("first_gpu", "wrong-device warning", 1),
        ("private_array", "private-array warning", 1),
    ] {
        let bench = Bench::on(&[]).holding(case);
        bench.reduce("").expect(0).prints("cltape analyze small");
        assert_eq!(bench.small_findings(""), [finding.to_owned()].into());
        assert_eq!(bench.info("small")["processes"], processes);
        assert!(bench.info("small")["calls"].as_u64() < bench.info("t")["calls"].as_u64());
        // A read-back that has lost its inputs must have lost its bytes too.
        Bench::on_pocl().replay(&bench.path("small")).about(case).is("match");
    }
}

#[test]
fn a_finding_against_a_profile_is_kept_for_that_profile() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    fs::write(bench.path("card"), bench.run("cltape devices --format json").stdout).unwrap();
    let bench = bench.with("POCL_MEMORY_LIMIT", "2").recording("unportable large-buffer", 0);
    bench.reduce("--keep allocation-too-large").refuses("no finding of allocation-too-large");
    bench.reduce("--profile card").expect(0).prints("cltape analyze small --profile card");
    assert!(bench.small_findings("--profile card").contains("allocation-too-large error"));
    bench.assert_small(4, 0);
}

#[test]
fn a_hang_is_reduced_and_an_interrupt_leaves_nothing_but_the_best_so_far() {
    let bench = Bench::on_pocl().tidy();
    let recording = bench.command("cltape record -o t -- histories hang 20").start();
    wait_until(|| {
        let info = bench.run("cltape info t --format json");
        info.status == 0 && info.json()["unfinished"][0]["function"] == "clFinish"
    });
    kill_process(recording.pid(), Signal::TERM).unwrap();
    recording.finish();

    // Each is interrupted when it has so many such files: for `reduce`, the best and a candidate.
    for (line, sign, count) in [
        ("replay t", "cltape-replay-", 1),
        ("diff t --device pocl --device pocl", "cltape-replay-", 1),
        ("reduce t -o small", "cltape-edit-", 2),
    ] {
        let started = bench.command(&format!("cltape {line}")).start();
        wait_until(|| {
            bench.temporary_files().iter().filter(|it| it.starts_with(sign)).count() >= count
        });
        kill_process(started.pid(), Signal::INT).unwrap();
        let ran = started.finish().expect(-2);
        assert_eq!(ran.stdout.contains("the best so far"), bench.path("small").exists(), "{ran}");
        assert!(bench.temporary_files().is_empty() && !bench.has_processes(), "{ran}");
    }

    fs::rename(bench.path("small"), bench.path("t")).unwrap();
    bench.reduce("").expect(0).prints("a hang in clEnqueueNDRangeKernel of kernel `spin`");
    bench.assert_small(16, 1);
    assert_eq!(bench.uses("clEnqueueWriteBuffer"), 1);
}

#[test]
fn a_signal_ends_it_in_a_stage_that_never_looks_for_one() {
    let bench = Bench::on(&[]).tidy().holding("private_array");
    let stuck = bench.compile("slow_libclang", "-shared -fPIC -DSECONDS=1000");
    let started = bench.command("cltape reduce t -o small").env("LIBCLANG_PATH", stuck).start();
    wait_until(|| bench.path("loading").exists());
    kill_process(started.pid(), Signal::TERM).unwrap();
    // After libclang's time limit it would say that the trace has no finding.
    started.finish().expect(-15).remarks("before anything was cut, so nothing was written");
    assert!(!bench.path("small").exists() && bench.temporary_files().is_empty());
    wait_until(|| !bench.has_processes());
}

/// Enough rounds of `histories` for a trace that is first cut to an excerpt.
const LONG: u32 = 2600;

#[test]
fn an_excerpt_of_a_long_trace_gets_the_state_that_its_crash_needs() {
    let bench = crash(&format!("decoy {LONG}"), "fault_at_goal");
    assert!(bench.info("t")["calls"].as_u64() > Some(10_000));
    assert_eq!(bench.uses("clEnqueueWriteBuffer"), 1);
}

#[test]
fn a_long_trace_shrinks_to_its_failed_last_call() {
    let bench = Bench::on_pocl().recording("load failed-last 4000", 0);
    bench.reduce("").expect(0).prints("clEnqueueReadBuffer: it returns CL_INVALID_VALUE");
    bench.assert_small(8, 0);
    bench.small_replay("").has("/recorded_failures", json!({"reproduced": 1, "gone": 0}));
    assert_eq!(fs::metadata(bench.path("small")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_excerpt_keeps_an_object_that_ended_long_before() {
    let bench = Bench::on_pocl().recording(&format!("histories stale {LONG}"), 0);
    bench.reduce("--keep use-after-release").expect(0);
    bench.assert_small(8, 0);
    assert!(bench.small_findings("").iter().any(|it| it.starts_with("use-after-release")));
}

#[test]
fn an_excerpt_of_a_wrong_result_is_still_right_on_the_recorded_device() {
    let program = format!("histories checkpoint {LONG}");
    mismatch(&program, &[Driver::Pocl, Driver::Oclgrind]).assert_small(13, 1);
}

#[test]
fn what_cannot_be_done_is_refused_and_leaves_no_file() {
    let bench = Bench::on_pocl().tidy().holding("private_array.fixed");
    bench.reduce("").refuses("does not reproduce");
    bench.reduce("--keep mismatch").refuses("does not give another result");
    bench.reduce("--keep failure --profile mali").refuses("--emulate");
    bench.reduce("--keep crash").expect(2).remarks("give failure, mismatch or a rule");
    bench.run("cltape reduce t -o t").refuses("is the input");
    assert!(!bench.path("small").exists() && bench.temporary_files().is_empty());
}
