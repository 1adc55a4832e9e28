//! Reports that are meant to be sent leave out the host's name, home folders and arguments.

use std::fs;
use std::path::{Path, PathBuf};

use cltape_format::read::EventKind;
use cltape_format::record::Fact;

use crate::forgery::forge;
use crate::support::{Bench, Driver, Run, repository};

const USER: &str = "annika";
const HOST: &str = "ws-4711";
const ARGUMENT: &str = "hunter2";

/// A run in a home folder of no usual name, with a home in each kind of text. Returns that folder,
/// which holds the trace `t`, and as `t.forged` the same from a host with a telling name.
fn personal_run() -> (Bench, PathBuf) {
    let bench = Bench::on_pocl().with("POCL_NOTE", r"C:\Users\annika\x on ws-4711");
    let home = bench.path(USER);
    fs::create_dir(&home).unwrap();
    let header = "// From /Users/annika/k.h\n#pragma message \"on ws-4711\"\n#define FILLER 1\n";
    fs::write(home.join("personal.h"), header).unwrap();
    let sources = repository().join("cli/tests/it/neighbours");
    let flags = format!("-g -fdebug-prefix-map={}={} -lOpenCL", sources.display(), home.display());
    fs::rename(bench.compile("personal", &flags), home.join("program")).unwrap();

    let options = format!("-I {} -DFROM=/home/annika/src", home.display());
    let mut record = bench.command("cltape record -o");
    record.args([home.join("t"), "--".into(), home.join("program")]).args([&options, ARGUMENT]);
    record.run().expect(0);
    forge(&home.join("t"), |event, _| {
        if let EventKind::Fact(fact) = event
            && let Fact::Process(process) = &mut **fact
        {
            process.host = format!("{HOST}.lab.example");
        }
        true
    });
    (bench.with("HOME", &home), home)
}

fn secrets_in(text: &str) -> Vec<&'static str> {
    [USER, HOST, ARGUMENT].into_iter().filter(|secret| text.contains(secret)).collect()
}

#[test]
fn reports_leave_them_out_unless_asked() {
    let (bench, home) = personal_run();
    let report = |options: &str| {
        // A forgery has no source lines.
        let trace = if options.contains("html") { "t.forged" } else { "t" };
        let mut analyze = bench.command(&format!("cltape analyze --fail-on never {options}"));
        let printed = analyze.arg(home.join(trace)).current_dir(&home).run().expect(0).stdout;
        printed + &fs::read_to_string(home.join("report.json")).unwrap_or_default()
    };
    assert_eq!(secrets_in(&report("--format html --keep-personal")), [USER, HOST, ARGUMENT]);
    assert_eq!(secrets_in(&report("--format sarif --keep-personal")), [USER]);
    assert_eq!(secrets_in(&report("--format json")), [USER]);
    for (options, kept) in [
        ("--format html", "~/program (2 arguments left out)"),
        ("--format sarif", r#""uri": "personal.c""#),
        ("--report report.json", r#""file": "~/personal.c""#),
    ] {
        let text = report(options);
        assert!(secrets_in(&text).is_empty() && text.contains(kept), "{options}: {text}");
    }
}

/// The names and contents of all files.
fn contents(folder: &Path) -> String {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap).map(|entry| {
        let within = match entry.path() {
            folder if folder.is_dir() => contents(&folder),
            file => fs::read_to_string(file).unwrap(),
        };
        entry.file_name().into_string().unwrap() + &within
    });
    entries.collect()
}

#[test]
fn an_exported_folder_leaves_them_out_unless_asked() {
    let (bench, _) = personal_run();
    bench.run("cltape export annika/t.forged -o open --keep-personal").expect(0);
    assert_eq!(secrets_in(&contents(&bench.path("open"))), [USER, HOST]);
    bench.run("cltape export annika/t.forged -o sent").expect(0);
    let sent = contents(&bench.path("sent"));
    assert!(secrets_in(&sent).is_empty() && sent.contains("-DFROM=~/src"), "{sent}");
}

#[test]
fn doctor_leaves_home_folders_out() {
    let bench = Bench::on(&[Driver::Library("/home/annika/libgone.so")]);
    let ran = bench.run("cltape doctor").prints("~/libgone.so");
    assert!(secrets_in(&ran.stdout).is_empty(), "{ran}");
}
