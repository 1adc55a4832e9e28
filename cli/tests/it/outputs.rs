//! Where a trace goes, and what becomes of the file that is there.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use rustix::process::{Signal, kill_process};

use crate::support::{Bench, Run, Started};

fn by_hand(bench: &Bench, output: &str, program: &str) -> Command {
    let mut command = bench.command(program);
    command.env("LD_PRELOAD", bench.shim()).env("CLTAPE_OUTPUT", output);
    command
}

#[test]
fn the_default_name_is_numbered_even_in_a_race() {
    let bench = Bench::on(&[]);
    let runs: Vec<_> =
        (0..4).map(|_| bench.command("cltape record endings kill 1").start()).collect();
    runs.into_iter().for_each(|run| drop(run.finish().expect(137)));
    for name in ["endings.cltape", "endings.2.cltape", "endings.3.cltape", "endings.4.cltape"] {
        assert_eq!(bench.info(name)["calls"], 1, "{name}");
    }
}

#[test]
fn a_trace_is_private_however_it_was_begun() {
    let bench = Bench::on(&[]);
    let script = "umask 0; : > empty; cltape record -o empty true; cltape record -o new true; \
                  cltape record true";
    bench.command("sh -c").arg(script).run().expect(0);
    by_hand(&bench, "by-hand", "endings kill 1").run().expect(-9);
    for name in ["empty", "new", "true.cltape", "by-hand"] {
        assert_eq!(
            bench.path(name).metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{name}"
        );
    }
}

#[test]
fn an_output_that_cannot_be_written_stops_record_before_the_program() {
    let bench = Bench::on(&[]);
    fs::write(bench.path("notes"), "my thesis").unwrap();
    for (output, reason) in [
        ("nowhere/t", "No such file"),
        ("nowhere/%p", "No such file"),
        ("notes/t", "Not a directory"),
        (".", "not a regular file"),
        ("/dev/null", "not a regular file"),
        ("notes", "not a cltape trace"),
    ] {
        bench.run(&format!("cltape record -o {output} -- echo ran")).remarks("-o").refuses(reason);
    }
    assert_eq!(fs::read_to_string(bench.path("notes")).unwrap(), "my thesis");
}

#[test]
fn by_hand_a_foreign_file_is_left_alone_and_the_program_runs_on() {
    let bench = Bench::on_pocl();
    fs::write(bench.path("notes"), "my thesis").unwrap();
    let ran = by_hand(&bench, "notes", "processes plain").run().expect(0).prints("plain");
    assert_eq!(ran.remarks("not a cltape trace").stderr.lines().count(), 1);
    assert_eq!(fs::read_to_string(bench.path("notes")).unwrap(), "my thesis");
}

#[test]
fn a_new_run_replaces_an_older_trace() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t -- endings kill 30").expect(137);
    by_hand(&bench, "t", "endings kill 20").run().expect(-9);
    assert_eq!(bench.info("t")["calls"], 20);
    bench.run("cltape record -o t -- endings kill 10").expect(137);
    assert_eq!(bench.info("t")["calls"], 10);
}

#[test]
fn only_a_trace_with_calls_replaces_one_and_only_by_renaming() {
    let bench = Bench::on(&[]);
    bench.run("cltape record -o t -- endings kill 1").expect(137);
    symlink("t", bench.path("soft")).unwrap();
    let read = |name| fs::read(bench.path(name)).unwrap();
    let calling = "endings kill 1";
    for mut command in [
        bench.command(&format!("cltape record -o t -- {calling}")),
        bench.command(&format!("cltape record -o soft -- {calling}")),
        by_hand(&bench, "t", calling),
    ] {
        let old = read("t");
        bench.run("ln -f t hard").expect(0);
        bench.record("t", "true").remarks("t still holds an earlier run");
        bench.run("cltape check -o t -- true").refuses("made no OpenCL call");
        bench.run("cltape record -o t -- no-such-program").expect(2);
        by_hand(&bench, "t", "true").run().expect(0);
        assert!(read("t") == old);
        command.run();
        assert!(read("hard") == old && read("t") != old && bench.path("soft").is_symlink());
        assert_eq!(bench.info("t")["calls"], 1);
        assert_eq!(bench.run("ls -A").stdout, "hard\nsoft\nt\n");
    }
}

/// Starts `record` on a shell that runs `first`, and `then` once it has got a line.
fn halfway(mut record: Command, first: &str, then: &str) -> Started {
    record.args(["sh", "-c", &format!("{first}; echo ready; read line && {then}; true")]);
    let mut started = record.stdin(Stdio::piped()).start();
    assert_eq!(started.read_line(), "ready");
    started
}

fn go_on(mut started: Started) -> i32 {
    started.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    started.finish().status
}

#[test]
fn the_new_trace_has_the_name_even_if_record_is_killed() {
    let bench = Bench::on(&[]);
    bench.run("cltape record -o t -- endings kill 1").expect(137);
    let started = halfway(bench.command("cltape record -o t"), "true", "dlopened; dlopened");
    kill_process(started.pid(), Signal::KILL).unwrap();
    assert_eq!(go_on(started), -9);
    assert_eq!(bench.info("t")["processes"], 2);
    assert_eq!(bench.run("ls -A").stdout, "t\n");
}

#[test]
fn processes_that_race_to_replace_a_trace_all_get_into_one() {
    let bench = Bench::on(&[]);
    let script = "for n in 1 2 3 4 5 6 7 8; do endings kill 1 & done; wait";
    for _ in 0..20 {
        by_hand(&bench, "t", "sh -c").arg(script).run().expect(0);
        assert_eq!(bench.info("t")["calls"], 8);
    }
    assert_eq!(bench.run("ls -A").stdout, "t\n");
}

#[test]
fn the_processes_of_one_run_join_from_any_folder() {
    let bench = Bench::on(&[]);
    let script = "endings kill 1; mkdir -p deeper; cd deeper; endings kill 1; true";
    by_hand(&bench, "by-hand", "sh -c").arg(script).run().expect(0);
    bench.command("cltape record -o t -- sh -c").arg(script).run().expect(0);
    assert_eq!(bench.info("by-hand")["processes"], 2);
    assert_eq!(bench.info("t")["processes"], 2);
}

const CALL: &str = "endings kill 1";

#[test]
fn a_recording_by_hand_joins_a_trace_that_is_being_written() {
    let bench = Bench::on(&[]);
    // The second round begins with an older trace.
    for first in [CALL, "true"] {
        let started = halfway(bench.command("cltape record -o t"), first, CALL);
        by_hand(&bench, "t", CALL).run().expect(-9);
        assert_eq!(go_on(started), 0);
        assert_eq!(bench.info("t")["processes"], if first == CALL { 3 } else { 2 });
    }
}

#[test]
fn an_unrelated_run_is_refused_before_and_after_the_first_call() {
    for output in ["t", "t-%h"] {
        let bench = Bench::on(&[]);
        for (first, calls) in [("true", 1), (CALL, 2), ("true", 1)] {
            let started =
                halfway(bench.command(&format!("cltape record -o {output}")), first, CALL);
            for command in ["record", "check"] {
                bench
                    .run(&format!("cltape {command} -o {output} -- echo ran"))
                    .refuses("another run");
            }
            assert_eq!(go_on(started), 0);
            assert_eq!(bench.info(bench.run("ls -A").stdout.trim())["calls"], calls);
        }
    }
}

/// Real launchers are in the slow tests.
#[test]
fn the_ranks_of_one_job_join_and_nobody_else_does() {
    for (job, rank) in [
        ("OMPI_MCA_ess_base_jobid", "OMPI_COMM_WORLD_RANK"),
        ("PMIX_NAMESPACE", "PMIX_RANK"),
        ("PMI_PORT", "PMI_ID"),
        ("SLURM_STEP_ID", "SLURM_PROCID"),
    ] {
        let bench = Bench::on(&[]);
        let record = |of: u32, number: u32, program: &str| {
            bench.command(&format!("env {job}={of} {rank}={number} cltape record -o t {program}"))
        };
        for of in [1, 2] {
            let started = halfway(record(of, 0, ""), "true", CALL);
            record(of, 1, CALL).run().expect(137);
            record(of, 0, CALL).run().refuses("another run");
            record(9, 2, CALL).run().refuses("another run");
            assert_eq!(go_on(started), 0);
            // A rank that is late still joins.
            record(of, 2, CALL).run().expect(137);
            assert_eq!(bench.info("t")["processes"], 3);
        }
        // The same rank again is a new run, as in a batch script.
        record(2, 0, CALL).run().expect(137);
        assert_eq!(bench.info("t")["processes"], 1);
    }
}

#[test]
fn placeholders_give_each_process_a_trace_of_its_own() {
    let bench = Bench::on_pocl();
    bench.record("run-earlier-1.cltape", "processes plain");
    let ran = bench.record("run-%h-%p.cltape", "processes fork-first").remarks("3 processes");
    let names = bench.run("ls -I run-earlier-1.cltape").stdout;
    assert_eq!(names.lines().count(), 3);
    for name in names.lines() {
        let process = bench.info(name)["process_list"][0].take();
        let host = process["host"].as_str().unwrap();
        assert_eq!(name, format!("run-{host}-{}.cltape", process["pid"]));
        assert!(ran.stderr.contains(name), "{ran}");
    }
}

#[test]
fn a_percent_sign_in_a_folder_or_a_program_is_no_placeholder() {
    let bench = Bench::on(&[]);
    let script = "mkdir 100%pure; cd 100%pure; cp \"$(command -v endings)\" a%h; \
                  cltape record ./a%h kill 1";
    bench.command("sh -c").arg(script).run().expect(137);
    assert_eq!(bench.info("100%pure/a%h.cltape")["processes"], 1);
}

#[test]
fn at_a_limit_on_file_size_the_program_runs_on_and_the_trace_says_so() {
    let bench = Bench::on_pocl();
    let alone = bench.run("processes close-descriptors").expect(0);
    let script = "ulimit -f 8192; cltape record -o t -- processes close-descriptors";
    let limited = bench.command("bash -c").arg(script).run().expect(0);
    assert_eq!(limited.stdout, alone.stdout);
    bench.run("cltape info t").expect(0).remarks("partial").remarks("size limit");
}

#[test]
fn a_limit_that_leaves_no_room_at_all_is_an_error_and_no_signal() {
    let bench = Bench::on(&[]);
    bench.shim();
    let script = "ulimit -f 1; cltape record -- echo ran";
    bench.command("bash -c").arg(script).run().refuses("too large");
    assert_eq!(bench.run("ls").stdout, "");
}
