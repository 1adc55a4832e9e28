//! The other commands, and the options of `record` that lean on the system.

use std::fs;

use crate::support::{Bench, Run};
use crate::wine::{on_windows, programs};

#[test]
fn mapped_memory_wild_pointers_and_headers_replay_on_both_systems() {
    let bench = Bench::under_wine();
    for program in ["maps pinned-staging", "fates wild-pointer", "fates header"] {
        bench.exe(&format!("record --sync --timing -o t -- {program}")).expect(0);
        bench.exe("replay t").expect(0);
        bench.run("cltape replay t").expect(0);
    }
    assert_eq!(bench.dump("t", "headers").len(), 1);
    assert!(bench.info("t")["process_list"][0]["resident_peak"].as_u64() > Some(1 << 20));
}

#[test]
fn traces_are_made_of_traces_and_no_temporary_file_stays() {
    let bench = Bench::under_wine().with("POCL_DEVICES", "pthread pthread");
    fs::create_dir(bench.path("temp")).unwrap();
    let exe = |arguments: &str| {
        let temp = format!("TMP={}&", on_windows(&bench.path("temp")));
        bench.run(&format!("wine cmd /c set {temp} cltape {arguments}"))
    };
    exe("check -o t -- apu_limit").expect(1).prints("error[allocation-too-large]");
    // The second time, each replaces its own output.
    for _ in 0..2 {
        exe("reduce t -o small").expect(0);
        exe("pack small -o packed").expect(0);
    }
    assert!(bench.info("packed")["calls"].as_u64() < bench.info("t")["calls"].as_u64());
    exe("pack packed -o PACKED").refuses("is the input");
    exe("redact packed -o shared").expect(0);
    bench.run("cltape analyze shared").expect(1).prints("error[allocation-too-large]");

    exe("record -o t -- fates header").expect(0);
    exe("diff t --device 0:0 --device 0:1").expect(0);
    assert_eq!(bench.listing(""), ["packed", "shared", "small", "t", "temp"]);
    assert_eq!(bench.listing("temp"), [""; 0]);
}

#[test]
fn launches_can_be_opened_timed_and_sanitized() {
    let bench = Bench::under_wine();
    bench.exe("record --timing --keep-last 64M -o t -- private_array --fixed").expect(0);
    bench.exe("stats t").expect(0).prints("walk");
    bench.exe("show t --launch 1").expect(0).prints("least");
    bench.exe("cut t --launches 1 -o one").expect(0);
    bench.exe("sources one -o fix").expect(0);
    bench.exe("replay one --sources fix").expect(0);
    bench.exe("sanitize t").expect(0).prints("guard zones");
}

#[test]
fn what_is_missing_is_said() {
    let bench = Bench::under_wine();
    let doctor = bench.exe("doctor").expect(0).prints("ok  DLL folder").prints("pthread");
    doctor.prints("no  layer").prints("no  libclang is not available").prints("no  NVML");
    let mut unprepared = bench.command("wine cltape.exe doctor");
    unprepared.env("WINEDLLOVERRIDES", "").run().expect(2).prints("set WINEDLLOVERRIDES");

    bench.exe("check -o t -- private_array").prints("libclang is not available");
    bench.run("cltape analyze t").prints("warning[private-array]");
}

#[test]
fn no_library_is_taken_from_the_working_folder() {
    let bench = Bench::under_wine();
    fs::copy(programs().join("farewell.dll"), bench.path("nvml.dll")).unwrap();
    bench.exe("doctor").expect(0).prints("NVML: Module not found");
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let bench = Bench::under_wine();
    bench.exe("record -o t -- fates exit 20000");
    let ran = bench.command("sh -c").arg("wine cltape.exe dump t | head -n 1").run();
    assert_eq!(ran.prints("process").stderr, "");
}

#[test]
fn the_rest_answer_as_on_linux() {
    let bench = Bench::under_wine();
    for command in ["explain oversubscription", "completions powershell"] {
        let here = bench.run(&format!("cltape {command}")).expect(0).stdout;
        assert_eq!(bench.exe(command).expect(0).stdout, here);
    }
    bench.exe("devices").expect(0).prints("pthread");
    bench.exe("probe -o card").expect(0);
    bench.exe("record -o t -- fates header").expect(0);
    bench.run("cltape analyze t --profile card").expect(0);
}
