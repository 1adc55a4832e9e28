//! What the commands write replaces only its own kind, and an interrupt leaves nothing behind.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::{Signal, kill_process};

use crate::support::{Bench, Run, repository, wait_until};

/// Each command that writes a file, up to that file's name.
const WRITERS: [&str; 9] = [
    "analyze input --report",
    "analyze input --format json --report",
    "analyze input --format sarif --report",
    "analyze input --format html --report",
    "check -o checked --report",
    "pack input -o",
    "redact input -o",
    "reduce input --keep allocation-too-large -o",
    "probe -o",
];

fn bench() -> Bench {
    let bench = Bench::on_pocl();
    fs::copy(repository().join("traces/apu_limit.cltape"), bench.path("input")).unwrap();
    bench
}

fn contents(bench: &Bench) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(bench.path(".")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

#[track_caller]
fn is_refused(bench: &Bench, writer: &str, file: &str, reason: &str) {
    let (before, program) =
        (contents(bench), if writer.starts_with("check") { "echo ran" } else { "" });
    bench.run(&format!("cltape {writer} {file} {program}")).refuses(reason);
    assert!(contents(bench) == before, "{writer} {file}");
}

#[test]
fn a_file_of_another_kind_is_refused_before_the_work() {
    let bench = bench();
    let quoted = bench.run("cltape analyze input").expect(1).stdout;
    for (name, text) in [
        ("notes", "my thesis"),
        ("page.html", "<!DOCTYPE html><p>mine"),
        ("data.json", r#"{"findings": [], "devices": []}"#),
        ("before", &format!("Dear vendor,\n{quoted}")),
        ("after", &format!("{quoted}So I asked the vendor.\n")),
    ] {
        fs::write(bench.path(name), text).unwrap();
    }
    symlink("notes", bench.path("soft")).unwrap();
    fs::hard_link(bench.path("notes"), bench.path("hard")).unwrap();
    fs::create_dir(bench.path("folder")).unwrap();
    for writer in WRITERS {
        for file in ["notes", "page.html", "data.json", "before", "after", "soft", "hard", "folder"]
        {
            is_refused(&bench, writer, file, "exists and is not");
        }
        is_refused(&bench, writer, "missing/file", "cannot write");
    }
}

#[test]
fn reports_traces_and_profiles_do_not_replace_each_other() {
    let bench = bench();
    fs::copy(bench.path("input"), bench.path("trace")).unwrap();
    fs::copy(repository().join("traces/v1/profile.json"), bench.path("profile")).unwrap();
    bench.run("cltape analyze input --format json --report report").expect(1);
    for writer in WRITERS {
        let own = match writer {
            "probe -o" => "profile",
            _ if writer.ends_with("--report") => "report",
            _ => "trace",
        };
        for file in ["trace", "profile", "report"].into_iter().filter(|&file| file != own) {
            is_refused(&bench, writer, file, "exists and is not");
        }
    }
    is_refused(&bench, "probe --emulate profile -o", "profile", "is the input");
    is_refused(&bench, "check -o new --report", "./new", "is the input");
    bench.run("cltape probe -o profile").expect(0);
    bench.run("cltape probe -o profile").expect(0);
}

#[test]
fn the_input_is_refused_under_any_name() {
    let bench = bench();
    symlink("input", bench.path("soft")).unwrap();
    fs::hard_link(bench.path("input"), bench.path("hard")).unwrap();
    for writer in WRITERS.iter().filter(|writer| writer.contains("input")) {
        for file in ["./input", "soft", "hard"] {
            is_refused(&bench, writer, file, "is the input");
        }
    }
}

#[test]
fn a_trace_that_is_being_recorded_is_refused() {
    let bench = bench();
    let mut record = bench.command("cltape record -o live -- sh -c");
    let mut record = record.arg("endings kill 1; echo ready; cat").stdin(Stdio::piped()).start();
    assert_eq!(record.read_line(), "ready");
    for writer in WRITERS {
        bench
            .run(&format!(
                "cltape {writer} live{}",
                if writer.starts_with("check") { " true" } else { "" }
            ))
            .refuses("another name");
    }
    record.finish().expect(0);
    assert_eq!(bench.info("live")["calls"], 1);
    bench.run("cltape pack input -o live").expect(0);
}

#[test]
fn each_form_of_report_is_replaced_and_keeps_its_links_and_mode() {
    let bench = bench();
    bench.record("clean", "processes plain");
    bench.run("cltape analyze input --report report").expect(1);
    let first = fs::read(bench.path("report")).unwrap();
    fs::set_permissions(bench.path("report"), PermissionsExt::from_mode(0o640)).unwrap();
    fs::hard_link(bench.path("report"), bench.path("hard")).unwrap();
    symlink("report", bench.path("soft")).unwrap();
    let traces = ["private_array", "two_processes.fixed", "v1/partial"]
        .map(|name| repository().join(format!("traces/{name}.cltape")));
    let formats = ["--format json", "--format sarif", "--format html", "--profile all", ""];
    for trace in traces.iter().chain([&bench.path("clean")]) {
        for options in formats {
            let line = format!("cltape analyze --fail-on never --report soft {options}");
            bench.command(&line).arg(trace).run().expect(0);
        }
    }
    bench.run("cltape analyze input --format json --report soft").expect(1);
    assert!(bench.path("soft").is_symlink() && fs::read(bench.path("report")).unwrap()[0] == b'{');
    assert_eq!(bench.path("report").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read(bench.path("hard")).unwrap(), first);
}

#[test]
fn devices_pipes_and_empty_files_take_a_report() {
    let bench = bench();
    let script = "report() { cltape analyze input --fail-on never --report $1; }; set -e; \
                  echo earlier > log; report /dev/stdout >> log; report /dev/null; \
                  report /dev/stdout | cat > piped; report /dev/fd/3 3> inherited; \
                  mkfifo fifo; cat fifo > queued & report fifo; wait; : > empty; report empty";
    bench.command("sh -c").arg(script).run().expect(0);
    let read = |name| fs::read_to_string(bench.path(name)).unwrap();
    assert!(read("empty").starts_with("error["));
    assert_eq!(["piped", "inherited", "queued"].map(read), ["empty"; 3].map(read));
    assert_eq!(read("log"), format!("earlier\n{}", read("empty")));
}

#[test]
fn read_backs_and_manual_pages_replace_only_their_like() {
    let bench = Bench::on_pocl();
    bench.record("t", "processes plain");
    for command in ["replay t --save-outputs", "manual-pages"] {
        let line = format!("cltape {command} out");
        bench.run("rm -rf out").expect(0);
        bench.run(&line).expect(0);
        let file = fs::read_dir(bench.path("out")).unwrap().next().unwrap().unwrap().path();
        fs::write(bench.path("out/notes"), "my thesis").unwrap();
        bench.run(&line).expect(0);
        fs::remove_file(&file).and_then(|()| symlink("notes", &file)).unwrap();
        bench.run(&line).refuses("exists and is not");
        assert_eq!(fs::read_to_string(bench.path("out/notes")).unwrap(), "my thesis");
    }
}

#[test]
fn an_interrupt_leaves_nothing_behind() {
    let bench = Bench::on_pocl();
    bench.record("t", "hardships flood");
    bench.run("mkdir out temporary").expect(0);
    let count = |folder| fs::read_dir(bench.path(folder)).unwrap().count();
    for writer in ["pack t -o out/new", "redact t --keep-data -o out/new", "export t -o out/new"] {
        for signal in [Signal::INT, Signal::TERM] {
            // The command may be quicker than the test, and is then run again.
            wait_until(|| {
                bench.run("rm -rf out/new").expect(0);
                let mut command = bench.command(&format!("cltape {writer}"));
                let mut started = command.env("TMPDIR", bench.path("temporary")).start();
                while count("out") == 0 {
                    assert!(started.child.try_wait().unwrap().is_none() || count("out") > 0);
                    std::thread::yield_now();
                }
                // `timeout` sends it twice.
                (0..2).for_each(|_| _ = kill_process(started.pid(), signal));
                let ran = started.finish();
                let is_whole = bench.path("out/new").exists();
                assert_eq!((count("out"), count("temporary")), (is_whole.into(), 0), "{ran}");
                ran.status == -signal.as_raw() && !is_whole
            });
        }
    }
}
