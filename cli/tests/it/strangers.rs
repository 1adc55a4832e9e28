//! A trace's sources and build options reach no file that is not the trace's.

use std::fs;
use std::path::PathBuf;

use cltape_format::Value;
use cltape_format::api::{Arg, Function};

use crate::forgery::{entry_of, forge, set, with_arguments};
use crate::support::{Bench, Driver, Run};

/// Options that would have clang read, write or load the file `bait`.
fn hostile_options(bait: &str) -> String {
    [
        "-include BAIT -imacros BAIT -include-pch BAIT -I BAIT -isystem BAIT @BAIT --config BAIT",
        "-Xclang -load -Xclang BAIT -load BAIT -fplugin=BAIT -fpass-plugin=BAIT -ivfsoverlay BAIT",
        "-MD -MF BAIT -o BAIT -Wp,-MD,BAIT -dependency-file BAIT -header-include-file BAIT",
        "-fmodules -fmodule-map-file=BAIT -fsanitize-ignorelist=BAIT -stats-file=BAIT BAIT",
        "-D @BAIT -DA=\"1 -load BAIT\" -DB='1 -header-include-file BAIT '",
    ]
    .join(" ")
    .replace("BAIT", bait)
}

/// The lines of `strace` for all calls that name a file.
fn file_calls(bench: &Bench, command: &str) -> String {
    let strace = "strace --follow-forks --seccomp-bpf --trace=%file --output=calls";
    let ran = bench.run(&format!("{strace} cltape {command}"));
    assert!(ran.status == 0 || ran.stdout.starts_with("incomplete"), "{ran}");
    fs::read_to_string(bench.path("calls")).unwrap()
}

fn bait(bench: &Bench) -> String {
    fs::write(bench.path("bait"), "#define TAKEN\n").unwrap();
    bench.path("bait").display().to_string()
}

fn with_build(bench: &Bench, source: &str, options: &str) -> PathBuf {
    forge(&bench.trace_of("processes plain"), |event, forged| {
        if let Some(call) = entry_of(event, Function::clCreateProgramWithSource) {
            set(call, Arg::strings, Value::Data(forged.store([source.as_bytes()]).unwrap()));
        } else if let Some(call) = entry_of(event, Function::clBuildProgram) {
            set(call, Arg::options, Value::bytes(options.as_bytes()));
        }
        true
    })
}

#[test]
fn libclang_touches_no_file_that_a_trace_names() {
    let bench = Bench::on_pocl();
    let bait = bait(&bench);
    let source = r#"
        #include "BAIT"
        #include <../../../../../..BAIT>
        #include_next "BAIT"
        #import "BAIT"
        #__include_macros "BAIT"
        #if __has_include("BAIT") || __has_include_next(<BAIT>)
        #endif
        #embed "BAIT"
        #pragma GCC dependency "BAIT"
        #line 1 "BAIT"
        #pragma clang module build inline
        module inline { header "BAIT" }
        #pragma clang module contents
        #include "BAIT"
        #pragma clang module endbuild
        #pragma clang module load inline
        #pragma clang __debug module_map inline
        kernel void stir(global uint *data, uint salt) { uint large[5000]; *data = large[salt]; }
    "#;
    let options = format!("{} -DC=\"1\n#include <{bait}>\"", hostile_options(&bait));
    let forged = with_build(&bench, &source.replace("BAIT", &bait), &options);
    let calls = file_calls(&bench, &format!("analyze {} --report report", forged.display()));
    // The source was read to its end.
    assert!(fs::read_to_string(bench.path("report")).unwrap().contains("private-array"));

    let named: Vec<_> = calls.lines().filter(|call| call.contains("bait")).collect();
    assert!(named.is_empty(), "{named:#?}");
    let child = calls.lines().find(|call| call.contains("libclang") && call.contains("open"));
    let before = calls.split(child.unwrap()).nth(1).unwrap();
    let creates = |call: &&str| call.contains("O_CREAT") || call.contains("mkdir");
    let created: Vec<_> = before.lines().filter(creates).filter(|c| !c.contains("= -1")).collect();
    assert!(created.len() == 2, "more than the overlay and the report: {created:#?}");
}

/// Oclgrind hands any option to clang.
#[test]
fn replay_drops_and_names_the_options_that_could_reach_files() {
    let bench = Bench::on(&[Driver::Oclgrind]);
    let (bait, real) = (bait(&bench), bench.trace_of("processes plain"));
    let options = Value::bytes(hostile_options(&bait).as_bytes());
    let forged = with_arguments(&real, Function::clBuildProgram, &[(Arg::options, options)]);
    let calls = file_calls(&bench, &format!("replay {}", forged.display()));
    assert!(!calls.contains("bait"));
    let report = bench.replay(&forged).is("incomplete").has("/checks/exact", 1);
    ["-fplugin=", "-stats-file=", "-include "]
        .into_iter()
        .fold(report, |report, option| report.says("/adaptations", &format!("option {option}")));
}

#[test]
fn a_named_header_cannot_lead_out_of_the_drivers_folder() {
    let bench = Bench::on_pocl();
    let name = format!("{}{}", "../".repeat(20), bench.path("planted").display());
    let forged = forge(&bench.trace_of("programs compile-and-link"), |event, _| {
        if let Some(call) = entry_of(event, Function::clCompileProgram) {
            let count = call.args().get(Arg::header_names).list().len();
            set(call, Arg::header_names, Value::List(vec![Value::bytes(name.as_bytes()); count]));
        }
        true
    });
    bench.replay(&forged).is("incomplete").says("/problem/message", "outside its own folder");
    assert!(!bench.path("planted").exists());
}

#[test]
fn headers_are_unpacked_only_inside_a_private_folder() {
    let bench = Bench::on_pocl();
    bench.command("mkdir headers temporary").run().expect(0);
    let trace = bench.trace_of("programs includes headers");
    let temporary = bench.path("temporary");
    let bench = bench.with("TMPDIR", &temporary);
    let calls = file_calls(&bench, &format!("replay {}", trace.display()));
    let made = calls.lines().find(|call| call.contains("cltape-replay-")).unwrap();
    assert!(made.contains("mkdir") && made.contains("0700"), "{made}");
    let folder = made.split('"').nth(1).unwrap();
    let is_unpacking = |call: &&str| call.contains("cltape-include-") && call.contains("O_CREAT");
    let unpacked: Vec<_> = calls.lines().filter(is_unpacking).collect();
    assert!(!unpacked.is_empty() && unpacked.iter().all(|call| call.contains(folder)));
    assert_eq!(temporary.read_dir().unwrap().count(), 0);
}
