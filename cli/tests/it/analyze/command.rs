//! Options, exit statuses, and traces that are less than whole.

use std::fs;
use std::io::Read;

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use serde_json::Value;

use super::synthetic::{Card, Program};
use super::{Report, assert_says};
use crate::support::{Bench, Run, repository};

/// With the traces `error`, `warning` and `clean`.
fn bench() -> Bench {
    let bench = Bench::on(&[]);
    for (name, case) in [("error", "ceiling"), ("warning", "first_gpu"), ("clean", "ceiling.fixed")]
    {
        fs::copy(repository().join(format!("traces/{case}.cltape")), bench.path(name)).unwrap();
    }
    bench
}

#[test]
fn fail_on_chooses_the_exit_status() {
    let bench = bench();
    for (level, statuses) in [("error", [1, 0, 0]), ("warning", [1, 1, 0]), ("never", [0, 0, 0])] {
        let status = |trace| bench.run(&format!("cltape analyze {trace} --fail-on {level}")).status;
        assert_eq!(["error", "warning", "clean"].map(status), statuses, "{level}");
    }
}

#[test]
fn an_allowed_rule_is_named_and_not_applied() {
    let bench = bench();
    let ran = bench.run("cltape analyze error --allow unfinished-call --allow wrong-device");
    ran.expect(0).prints("no findings").prints("allowed: wrong-device, unfinished-call");
    bench.run("cltape analyze error --allow wrong-device").expect(1);
    bench
        .run("cltape analyze error --allow leek")
        .expect(2)
        .remarks("leek")
        .remarks("private-array");
}

#[test]
fn a_report_goes_to_its_file_and_never_over_a_trace() {
    let bench = bench();
    let ran = bench.run("cltape analyze error --format json --report out.json").expect(1);
    assert_eq!(ran.remarks("wrote out.json: 1 error in 79 calls").stdout, "");
    let written: Value =
        serde_json::from_slice(&fs::read(bench.path("out.json")).unwrap()).unwrap();
    Report(written).only("error[unfinished-call]");

    fs::hard_link(bench.path("error"), bench.path("link")).unwrap();
    bench.run("cltape analyze clean error --report ./link").refuses("would overwrite");
    bench.run("cltape analyze error --report missing/out").refuses("cannot write missing/out");
    Report::of(&bench, "error").only("error[unfinished-call]");
}

#[test]
fn a_reports_extension_chooses_its_format_unless_that_is_given() {
    let bench = bench();
    for (options, start) in [
        ("r.html", "<!DOCTYPE html>"),
        ("r.SARIF", "{\n  \"$schema\""),
        ("r.json", "{\n  \"findings\""),
        ("r.log", "error["),
        ("r.html --format text", "error["),
    ] {
        bench.run(&format!("cltape analyze error --report {options}")).expect(1);
        let report = fs::read_to_string(bench.path(options.split(' ').next().unwrap())).unwrap();
        assert!(report.starts_with(start), "{options} gives {report:.100}");
    }
}

#[test]
fn what_holds_no_call_is_refused() {
    let bench = bench();
    fs::write(bench.path("foreign"), "int main() {}").unwrap();
    drop(Program::start(&bench, "silent", &[]));
    bench.run("cltape analyze silent").refuses("no OpenCL call");
    bench.run("cltape analyze clean foreign").refuses("cannot read foreign");
    bench.run("cltape analyze missing").refuses("cannot read missing");
}

#[test]
fn a_cut_trace_is_neither_clean_nor_unfinished() {
    let bench = bench();
    let whole = fs::read(bench.path("clean")).unwrap();
    let mut analyzed = 0;
    for length in (0..whole.len()).step_by(whole.len() / 60 + 1) {
        fs::write(bench.path("cut"), &whole[..length]).unwrap();
        let ran = bench.run("cltape analyze cut").expect(2);
        if !ran.stdout.is_empty() {
            ran.prints("cut short").prints("no findings").prints("incomplete");
            let report = Report::of(&bench, "cut --fail-on never");
            assert_says(&report.0["traces"], r#""whole":false"#);
            analyzed += 1;
        }
    }
    assert!(analyzed > 10, "only {analyzed} cuts held a call");
}

#[test]
fn a_slow_analysis_shows_its_progress_on_a_terminal_and_nowhere_else() {
    let bench = bench().with("TERM", "xterm");
    let slow = bench.compile("slow_libclang", "-shared -fPIC -DSECONDS=2");
    let bench = bench.with("LIBCLANG_PATH", slow);
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&screen).unwrap();
    let terminal = ptsname(&screen, []).unwrap().into_string().unwrap();
    bench.command("sh -c").arg(format!("cltape analyze clean 2> {terminal}")).run().expect(0);
    let mut shown = Vec::new();
    // It ends with an error once the other side is closed.
    fs::File::from(screen).read_to_end(&mut shown).ok();
    let shown = String::from_utf8_lossy(&shown);
    assert!(shown.contains("% of the calls read, 1 source compiled"), "{shown}");
    assert_eq!(bench.run("cltape analyze clean").expect(0).stderr, "");
}

#[test]
fn a_strangers_text_cannot_steer_the_terminal() {
    let bench = bench();
    let card = Card { name: "evil\x1b[2J\u{202e}", ..Card::NVIDIA };
    let mut program = Program::start(&bench, "t", &[card]);
    let kernel = program.kernel("k\x1b]0;title\x07", 1 << 20);
    program.launch(kernel, &[], 0);
    program.buffer(u64::MAX, 0, -61);
    let ran = bench.run("cltape analyze t").expect(1).prints(r"evil\u{1b}[2J").prints(r"k\u{1b}]0");
    assert!(!ran.stdout.contains(['\x1b', '\x07', '\u{202e}']), "{ran}");
}
