//! However a process ends, its calls are in the trace, and so is its end.

use std::fs;

use rustix::process::{Signal, kill_process_group};
use serde_json::json;

use crate::support::{Bench, Run, column, wait_until};

#[test]
fn a_process_that_ends_after_n_calls_leaves_exactly_n() {
    let bench = Bench::under_wine();
    for (scenario, status, how) in [
        ("terminate", 7, "was terminated with status 7"),
        ("crash", 0xc000_0005_u32.cast_signed(), "was ended by STATUS_ACCESS_VIOLATION"),
        ("exit", 1000, "exited with status 1000"),
    ] {
        for calls in [1, 50_000] {
            // Linux would see only the last byte of the status.
            let line = format!("cltape record -o t -- launcher fates {scenario} {calls}");
            fs::write(bench.path("run.bat"), format!("{line}\r\necho status %errorlevel%\r\n"))
                .unwrap();
            bench.run("wine cmd /c run.bat").prints(&format!("status {status}\r\n"));
            let info = bench.info("t");
            assert_eq!((&info["calls"], &info["flaws"]), (&json!(calls), &json!([])), "{line}");
            assert_eq!(bench.ends("t"), [how]);
        }
    }
}

#[test]
fn a_crash_ends_the_recording_of_no_other_process() {
    let bench = Bench::under_wine();
    fs::write(bench.path("run.bat"), "fates crash 1\r\nfates threads 1\r\n").unwrap();
    bench.exe("record -o t -- cmd /c run.bat").expect(0);
    assert_eq!(bench.ends("t"), ["was ended by STATUS_ACCESS_VIOLATION", "exited with status 0"]);
}

#[test]
fn a_program_keeps_its_exceptions_to_itself() {
    let bench = Bench::under_wine();
    bench.exe("record -o t -- launcher fates own-reporter").expect(3).prints("caught e0000001");
    assert_eq!(bench.ends("t"), ["exited with status 3"]);
}

#[test]
fn an_exit_amid_other_threads_calls_does_not_hang() {
    let bench = Bench::under_wine();
    // Where the threads are killed is a matter of chance.
    for _ in 0..40 {
        let ran = bench.exe("record --timeout 60 -o t -- fates exit-amid-calls").expect(5);
        let is_whole = bench.info("t")["functions"]["clGetPlatformIDs"] == 2;
        assert_ne!(is_whole, ran.stderr.contains("killed a thread"), "{ran}");
        assert_eq!(bench.ends("t"), ["exited with status 5"]);
    }
}

#[test]
fn the_timeout_ends_the_whole_tree() {
    let bench = Bench::under_wine();
    let ran = bench.exe("record --timeout 15 -o t -- launcher launcher fates hang").expect(124);
    ran.prints("waiting").remarks("was ended by the timeout; recorded 1 process");
    let finding = "was ended by the timeout inside clWaitForEvents";
    bench.run("cltape analyze t").expect(1).prints(finding);
}

#[test]
fn a_running_trace_can_be_read_and_ctrl_c_ends_the_program_but_not_the_recording() {
    let bench = Bench::under_wine();
    let mut recording = bench.command("wine cltape.exe record -o t -- fates hang").start();
    assert_eq!(recording.read_line(), "waiting");
    wait_until(|| column(&bench.info("t")["unfinished"], "function") == ["clWaitForEvents"]);
    bench.exe("analyze t").expect(0).prints("may still be running");
    // Wine turns it into the console's event.
    kill_process_group(recording.pid(), Signal::INT).unwrap();
    recording.finish().remarks("recorded 1 process");
    // Windows would give the program STATUS_CONTROL_C_EXIT.
    assert_eq!(bench.ends("t"), ["exited with status 0"]);
}

#[test]
fn threads_that_end_hand_their_part_of_the_file_on() {
    let bench = Bench::under_wine();
    bench.exe("record -o t -- fates threads 200").expect(0);
    assert_eq!(bench.info("t")["calls"], 200);
    assert!(fs::metadata(bench.path("t")).unwrap().len() < 200 << 10);
}

#[test]
fn a_trace_at_its_limit_is_partial_and_the_program_runs_on() {
    let bench = Bench::under_wine();
    let ran = bench.exe("record --max-size 64K -o t -- fates terminate 50000").expect(7);
    ran.remarks("stopped, and the program runs on");
    bench.exe("info t").expect(0).remarks("size limit");
}
