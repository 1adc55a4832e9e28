//! When recording fails the program runs on, one line says why, and the trace says what it lacks.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Bench, Ran, Run, column};

fn shell(bench: &Bench, script: &str) -> Ran {
    bench.command("bash -c").arg(script).env("SHIM", bench.shim()).run()
}

/// Runs a script as the superuser of a namespace, in which `disk` is a file system of that size.
fn with_disk(bench: &Bench, size: &str, script: &str) -> Ran {
    let script = format!("mkdir -p disk && mount -t tmpfs -o size={size} tmpfs disk && {script}");
    let mut command = bench.command("unshare --map-root-user --mount bash -c");
    command.arg(script).env("SHIM", bench.shim()).run()
}

fn by_hand(bench: &Bench, program: &str) -> Command {
    let mut command = bench.command(program);
    command.env("LD_PRELOAD", bench.shim()).env("CLTAPE_OUTPUT", "t");
    command
}

/// The program has printed what it prints alone. One line gives `reason`, and under `record` a
/// closing line follows, which is returned.
#[track_caller]
fn ran_on(bench: &Bench, ran: Ran, program: &str, reason: &str) -> String {
    let ran = ran.expect(0);
    assert_eq!(ran.stdout, bench.command("sh -c").arg(program).run().expect(0).stdout, "{ran}");
    let lines: Vec<_> = ran.stderr.lines().collect();
    let is_closing = |line: &&str| line.contains("trace of") || line.contains("recorded");
    assert!(lines.first().is_some_and(|line| line.contains(reason)), "{ran}");
    assert!(lines.len() <= 2 && lines[1..].iter().all(is_closing), "{ran}");
    lines[1..].concat()
}

#[track_caller]
fn is_partial(bench: &Bench, trace: &str, reason: &str) {
    let info = bench.run(&format!("cltape info {trace} --format json")).expect(0);
    let info = info.remarks("partial").remarks(reason).json();
    assert!(info["calls"].as_u64() > Some(0) && info["unfinished"] == json!([]), "{info}");
}

const CROWD: &str = "hardships crowd";

#[test]
fn at_the_maximum_size_every_command_says_that_the_trace_is_partial() {
    let bench = Bench::on_pocl().with("POCL_DEVICES", "pthread pthread");
    let ran = bench.run(&format!("cltape record -o t --max-size 1M -- {CROWD}"));
    assert!(ran_on(&bench, ran, CROWD, "maximum size").contains("partial"));
    assert!((1 << 19..=1 << 20).contains(&bench.path("t").metadata().unwrap().len()));
    is_partial(&bench, "t", "size limit");
    for (command, status) in [
        ("info t", 0),
        ("stats t", 0),
        ("dump t", 0),
        ("dump t --format jsonl", 0),
        ("dump t --format perfetto", 0),
        ("analyze t --fail-on warning", 2),
        ("analyze t --format json", 2),
        ("analyze t --format sarif", 2),
        ("analyze t --format html", 2),
        ("replay t", 1),
        ("diff t --device 0:0 --device 0:1", 1),
        ("redact t -o redacted", 0),
        ("info redacted", 0),
        ("reduce t -o reduced", 2),
        ("export t -o exported", 2),
        ("pack t -o packed", 0),
        ("info packed", 0),
        ("check -o checked --max-size 1M --fail-on warning -- hardships crowd", 2),
    ] {
        let ran = bench.run(&format!("cltape {command}")).expect(status);
        assert!((ran.stdout.clone() + &ran.stderr).contains("the trace is partial"), "{ran}");
    }
    bench.replay(&bench.path("t")).is("incomplete");
}

#[test]
fn a_maximum_that_is_not_reached_changes_nothing() {
    let bench = Bench::on_pocl();
    bench.run(&format!("cltape record -o t --max-size 0.1GiB -- {CROWD}")).expect(0);
    bench.replay(&bench.path("t")).matches_wholly();
    bench.run("cltape record --max-size 1X -- true").expect(2).remarks("such as 500M");
    bench.run("cltape record --max-size 100 -- true").expect(2).remarks("at least 64K");
}

#[test]
fn by_hand_the_maximum_is_a_variable() {
    let bench = Bench::on_pocl();
    let ran = by_hand(&bench, CROWD).env("CLTAPE_MAX_SIZE", "300KB").run();
    ran_on(&bench, ran, CROWD, "maximum size of 300000");
    is_partial(&bench, "t", "size limit");
    assert_eq!(ends(&bench, "exit_code"), [0; 3]);
    let ran = by_hand(&bench, "processes plain").env("CLTAPE_MAX_SIZE", "lots").run();
    ran_on(&bench, ran, "processes plain", "CLTAPE_MAX_SIZE");
}

#[test]
fn a_full_disk() {
    let bench = Bench::on_pocl();
    for recorder in ["cltape record -o disk/t --", "LD_PRELOAD=$SHIM CLTAPE_OUTPUT=disk/t"] {
        let ran = with_disk(&bench, "1m", &format!("{recorder} {CROWD} && cp disk/t t"));
        ran_on(&bench, ran, CROWD, "nearly full");
        is_partial(&bench, "t", "the disk was full");
        assert_eq!(ends(&bench, "exit_code"), [0; 3]);
    }
}

/// One field of each process's end.
fn ends(bench: &Bench, field: &str) -> Vec<Value> {
    column(&column(&bench.info("t")["process_list"], "end").into(), field)
}

#[test]
fn the_program_still_finds_room_on_the_disk_even_in_a_second_run() {
    let bench = Bench::on_pocl();
    let record = "cltape record -o disk/t -- \
                  sh -c 'hardships flood && head -c 8M /dev/zero > disk/result && rm disk/result'";
    with_disk(&bench, "64m", &format!("{record} && {record} && cp disk/t t")).expect(0);
    is_partial(&bench, "t", "the disk was full");
    assert!(bench.path("t").metadata().unwrap().len() > 40 << 20);
    assert_eq!(ends(&bench, "exit_code"), [0]);
}

#[test]
fn a_death_is_noted_however_the_room_ran_out() {
    let bench = Bench::on_pocl();
    let filler = "hardships disturbed 'cat /dev/zero > disk/filler; kill -KILL $PPID'";
    for script in [
        "cltape record -o disk/t --max-size 64K -- endings kill 100000",
        "(ulimit -f 128; cltape record -o disk/t -- endings kill 100000)",
        "cltape record -o disk/t -- endings kill 500000",
        &format!("cltape record -o disk/t -- {filler}"),
    ] {
        with_disk(&bench, "4m", &format!("{script}; cp disk/t t")).expect(0);
        assert_eq!(ends(&bench, "signal"), [9], "{script}");
    }
}

#[test]
fn check_passes_no_run_that_it_has_seen_only_in_part() {
    let bench = Bench::on_pocl();
    let last_line = |ran: Ran| ran.stdout.lines().last().unwrap().to_owned();
    let full = with_disk(&bench, "1m", &format!("cltape check -o disk/t -- {CROWD}")).expect(2);
    assert!(last_line(full.prints("the disk was full")).contains("the trace is incomplete"));
    let mut found = bench.command("cltape check -o t --max-size 1M -- sh -c");
    let found = found.arg(format!("apu_limit; {CROWD}")).env("POCL_MEMORY_LIMIT", "1").run();
    assert!(last_line(found.expect(1).prints("reached its size")).contains("incomplete"));
}

#[test]
fn a_disk_without_room_for_a_new_trace_keeps_the_old_one() {
    let bench = Bench::on_pocl();
    let script = "cltape record -o disk/t -- endings kill 30; head -c 8K /dev/zero > disk/room; \
                  cat /dev/zero > disk/filler; rm disk/room; \
                  cltape record -o disk/t -- endings kill 10; cp disk/t t; ls -A disk";
    assert_eq!(with_disk(&bench, "1m", script).expect(0).stdout, "filler\nt\n");
    assert_eq!(bench.info("t")["calls"], 30);
}

#[test]
fn a_disk_with_room_for_no_call() {
    let bench = Bench::on_pocl();
    let ran =
        with_disk(&bench, "4k", &format!("cltape record -o disk/t -- {CROWD} && cp disk/t t"));
    ran_on(&bench, ran, CROWD, "No space left");
    for command in ["analyze t", "replay t", "redact t -o redacted"] {
        bench.run(&format!("cltape {command}")).expect(2).remarks("the disk was full");
    }
}

#[test]
fn a_read_only_folder() {
    let bench = Bench::on_pocl();
    let lock = "mount -o remount,ro disk";
    let ran =
        with_disk(&bench, "1m", &format!("cltape record -o disk/%p -- sh -c '{lock}; {CROWD}'"));
    assert!(ran_on(&bench, ran, CROWD, "Read-only").contains("nothing was recorded"));
    let program = "processes fork-after-platforms";
    let script = format!("{lock}; LD_PRELOAD=$SHIM CLTAPE_OUTPUT=disk/t {program}");
    ran_on(&bench, with_disk(&bench, "1m", &script), program, "Read-only");
}

#[test]
fn a_limit_on_file_size() {
    let bench = Bench::on_pocl();
    for recorder in ["cltape record -o t --", "LD_PRELOAD=$SHIM CLTAPE_OUTPUT=t"] {
        let ran = shell(&bench, &format!("ulimit -f 1024; {recorder} {CROWD}"));
        ran_on(&bench, ran, CROWD, "too large");
        is_partial(&bench, "t", "size limit");
    }
}

/// Writing the line would raise SIGXFSZ, or SIGPIPE.
#[test]
fn a_stderr_that_takes_no_line_kills_nobody() {
    let bench = Bench::on_pocl();
    fs::write(bench.path("log"), vec![b'.'; 1 << 20]).unwrap();
    for recorder in ["cltape record -o t --", "LD_PRELOAD=$SHIM CLTAPE_OUTPUT=t"] {
        for stderr in ["exec 2>> log", "exec 2> >(true); wait $!"] {
            let script = format!("ulimit -f 1024; {stderr}; {recorder} {CROWD}");
            shell(&bench, &script).expect(0).prints("crowd");
            is_partial(&bench, "t", "size limit");
        }
    }
}

#[test]
fn the_programs_own_sigxfsz_still_comes() {
    let bench = Bench::on(&[]);
    shell(&bench, "ulimit -f 64; cltape record -o t -- truncate -s 1M large").expect(128 + 25);
}

/// Records into `out/t` a program that runs `command` halfway. Returns the trace's path.
#[track_caller]
fn disturbed_by(bench: &Bench, command: &str, reason: &str) -> String {
    fs::create_dir(bench.path("out")).unwrap();
    let mut record = bench.command("cltape record -o out/t -- hardships disturbed");
    let ran = record.arg(command).env("TMPDIR", bench.path(".")).run();
    let closing = ran_on(bench, ran, "hardships disturbed true", reason);
    closing.split_once(" in ").unwrap().1.split(' ').next().unwrap().to_owned()
}

#[test]
fn a_trace_whose_folder_vanishes_is_saved() {
    let bench = Bench::on_pocl();
    let saved = disturbed_by(&bench, "rm -r out; processes fork-first > /dev/null", "out/t");
    is_partial(&bench, &saved, "could not reach");
    let ran = by_hand(&bench, "hardships disturbed").arg("rm t").run();
    ran_on(&bench, ran, "hardships disturbed true", "deleted");
}

#[test]
fn a_trace_that_is_moved_is_followed() {
    let bench = Bench::on_pocl();
    let moved = disturbed_by(&bench, "mv out elsewhere", "was moved");
    assert!(moved.ends_with("/elsewhere/t"), "{moved}");
    bench.replay(moved.as_ref()).matches_wholly();
}

#[test]
fn a_trace_that_is_begun_anew_lacks_its_start() {
    let bench = Bench::on_pocl();
    let successor = disturbed_by(&bench, "rm out/t; processes plain > /dev/null", "deleted");
    is_partial(&bench, &successor, "could not reach");
}

#[test]
fn closed_and_reused_descriptors_lose_nothing() {
    let bench = Bench::on_pocl();
    for program in ["hardships streams-closed", "hardships numbers-reused"] {
        bench.replay(&bench.unnoticed_trace_of(program)).about(program).matches_wholly();
    }
}

#[test]
fn the_line_never_lands_in_a_file_of_the_programs() {
    let bench = Bench::on_pocl();
    let program = "hardships numbers-reused";
    let ran = bench.run(&format!("cltape record -o t --max-size 256K -- {program}"));
    ran_on(&bench, ran, program, "maximum size");
    by_hand(&bench, program).env("CLTAPE_MAX_SIZE", "256K").run().expect(0);
    is_partial(&bench, "t", "size limit");
}

#[test]
fn no_descriptor_is_left() {
    let (bench, program) = (Bench::on_pocl(), "hardships numbers-exhausted");
    ran_on(&bench, bench.record("t", program), program, "Too many open files");
    is_partial(&bench, "t", "met an error");
}

#[test]
fn streams_that_are_closed_for_record_are_closed_for_the_program() {
    let bench = Bench::on(&[]);
    let program = "for n in 0 1 2; do test ! -e /proc/self/fd/$n || exit 1; done";
    shell(&bench, &format!("cltape record -o t -- sh -c '{program}' <&- >&- 2>&-")).expect(0);
}
