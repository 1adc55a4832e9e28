//! Signals reach the program as if cltape were not there.

use std::fs::File;
use std::io::Write;

use rustix::process::{Signal, kill_process, kill_process_group};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use serde_json::json;

use crate::support::{Bench, Run, Started};

const RELAYED: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];

fn start_counter(bench: &Bench, script: &str) -> Started {
    bench.compile("signal_counter", "");
    let mut started = bench.command("sh -c").arg(script).start();
    assert_eq!(started.read_line(), "ready");
    // Once this has come through, cltape is fully up.
    kill_process(started.pid(), Signal::USR1).unwrap();
    assert_eq!(started.read_line(), Signal::USR1.as_raw().to_string());
    started
}

/// cltape is held until the program has taken its own copy, with which a second would merge.
fn expect_once(started: &mut Started, signal: Signal, send: impl FnOnce()) {
    kill_process(started.pid(), Signal::STOP).unwrap();
    send();
    assert_eq!(started.read_line(), signal.as_raw().to_string());
    kill_process(started.pid(), Signal::CONT).unwrap();
}

/// The program ends on this signal, and must have got no other since its last line.
fn expect_no_more(started: Started) {
    kill_process(started.pid(), Signal::USR2).unwrap();
    assert_eq!(started.finish().expect(0).stdout, "");
}

#[test]
fn a_signal_to_cltape_alone_is_passed_on() {
    let bench = Bench::on(&[]);
    let mut started = start_counter(&bench, "exec cltape record ./signal_counter");
    for signal in RELAYED {
        kill_process(started.pid(), signal).unwrap();
        assert_eq!(started.read_line(), signal.as_raw().to_string());
    }
    expect_no_more(started);
}

#[test]
fn a_signal_to_the_whole_group_arrives_once() {
    let bench = Bench::on(&[]);
    for signal in [Signal::HUP, Signal::INT, Signal::QUIT] {
        let mut started = start_counter(&bench, "exec cltape record ./signal_counter");
        let group = started.pid();
        expect_once(&mut started, signal, || kill_process_group(group, signal).unwrap());
        expect_no_more(started);
    }
}

#[test]
fn it_also_reaches_a_program_that_has_left_the_group() {
    let bench = Bench::on(&[]);
    let mut started = start_counter(&bench, "exec cltape record ./signal_counter apart");
    kill_process_group(started.pid(), Signal::TERM).unwrap();
    assert_eq!(started.read_line(), Signal::TERM.as_raw().to_string());
    expect_no_more(started);
}

#[test]
fn ctrl_c_at_the_programs_terminal_arrives_once() {
    let bench = Bench::on(&[]);
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&keyboard).unwrap();
    let terminal = ptsname(&keyboard, []).unwrap().into_string().unwrap();
    // The leader of a session gains the first terminal that it opens.
    let script = format!("exec cltape record ./signal_counter < {terminal}");
    let (mut started, mut keyboard) = (start_counter(&bench, &script), File::from(keyboard));
    expect_once(&mut started, Signal::INT, || keyboard.write_all(b"\x03").unwrap());
    expect_no_more(started);
}

#[test]
fn a_program_that_is_told_to_stop_leaves_a_whole_trace() {
    let bench = Bench::on_pocl();
    for signal in [Signal::INT, Signal::TERM] {
        let mut started = bench.command("cltape record -o t -- endings gate").start();
        assert!(started.read_line().starts_with("so far"));
        kill_process(started.pid(), signal).unwrap();
        started.finish().expect(128 + signal.as_raw()).remarks("recorded 1 process");
        let info = bench.info("t");
        assert_eq!(info["process_list"][0]["end"]["signal"], signal.as_raw());
        assert_eq!(info["flaws"], json!([]));
    }
}

#[test]
fn the_program_inherits_the_mask_and_the_dispositions() {
    let bench = Bench::on(&[]);
    let program = "grep -E ^Sig(Blk|Ign) /proc/self/status";
    for setup in ["--default-signal", "--ignore-signal=HUP,PIPE,CHLD --block-signal=TERM,ALRM"] {
        let alone = bench.run(&format!("env {setup} {program}")).expect(0).prints("SigIgn");
        let recorded = bench.run(&format!("env {setup} cltape record -- {program}")).expect(0);
        assert_eq!(recorded.stdout, alone.stdout, "{setup}");
    }
}
