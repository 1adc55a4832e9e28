//! The first founding case, from recording to a vendor's test case, across both systems.

use std::fs;

use serde_json::json;

use crate::support::{Bench, Run, column, repository};
use crate::wine::programs;

const TOO_MUCH: &str = "error[oversubscription]: 2 processes need 1.17 GiB at once";

#[test]
fn what_windows_records_both_systems_analyze_and_replay() {
    let bench = Bench::under_wine();
    bench.install("two_processes.exe", "program");
    let recorded = bench.exe(r"record -o t -- program\two_processes.exe").expect(0);
    recorded.prints("both workers finished").remarks("recorded 2 processes");
    assert_eq!(bench.listing("program"), ["two_processes.exe"]);
    assert_eq!(bench.ends("t"), ["exited with status 0"; 2]);
    assert_eq!(column(&bench.dump("t", "process").into(), "system"), ["windows x86_64"; 2]);

    let there = bench.exe("analyze t").expect(1).prints(TOO_MUCH).prints("at device.c:");
    assert_eq!(
        bench.run("cltape analyze t").expect(1).stdout.lines().next(),
        there.stdout.lines().next()
    );
    for cltape in ["wine cltape.exe", "cltape"] {
        let report = bench.run(&format!("{cltape} replay t --format json")).expect(0).json();
        assert_eq!((&report["outcome"], &report["checks"]["exact"]), (&json!("match"), &json!(2)));
    }
}

#[test]
fn what_linux_records_windows_analyzes_and_replays() {
    let bench = Bench::under_wine();
    fs::copy(repository().join("traces/two_processes.cltape"), bench.path("t")).unwrap();
    let there = bench.exe("analyze t").expect(1).prints(TOO_MUCH);
    assert_eq!(bench.run("cltape analyze t").stdout.lines().next(), there.stdout.lines().next());
    let report = bench.exe("replay t --format json --no-sandbox").expect(0).json();
    assert_eq!(report["checks"]["exact"], 2);
    assert_eq!(bench.exe("dump t").expect(0).stdout, bench.run("cltape dump t").stdout);
}

#[test]
fn workers_that_take_turns_are_clean() {
    let bench = Bench::under_wine();
    bench.exe("check --fail-on warning -o t -- two_processes --fixed").expect(0);
    assert_eq!(bench.info("t")["processes"], 2);
}

#[test]
fn an_emulated_card_refuses_the_second_worker_and_takes_memory_back_from_the_first() {
    let bench = Bench::under_wine();
    fs::write(bench.path("card"), bench.exe("devices --format json").expect(0).stdout).unwrap();
    let together = bench.exe("record --emulate card -o t -- two_processes").expect(1);
    together.remarks("CL_MEM_OBJECT_ALLOCATION_FAILURE");
    bench.exe("record --emulate card -o t -- two_processes --fixed").expect(0);
    bench.exe("replay t --emulate card").expect(0);
}

#[test]
fn the_exported_program_builds_with_mingw_and_has_both_processes() {
    let bench = Bench::under_wine();
    bench.exe("record -o t -- two_processes").expect(0);
    bench.exe("export t -o repro").expect(0);
    let sdk = programs().join("sdk");
    let mut make = bench.command("make -C repro CC=x86_64-w64-mingw32-gcc CFLAGS=-Werror");
    make.arg(format!("CPPFLAGS=-I{}/include", sdk.display()));
    make.arg(format!("LDFLAGS=-L{}/lib", sdk.display())).run().expect(0);
    let ran = bench.exe(r"check -o again -- repro\repro.exe").expect(1).prints(TOO_MUCH);
    assert_eq!(ran.stdout.matches("read-backs: 1 exact").count(), 2, "{ran}");
    assert_eq!(bench.ends("again"), ["exited with status 0"; 2]);
}
