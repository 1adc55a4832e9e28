//! What only conda-forge's PoCL 7 and Intel's CPU runtime can run.

use std::env;
use std::path::{Path, PathBuf};

use crate::support::{Bench, Driver, repository};

fn prefix(variable: &str) -> PathBuf {
    let prefix = env::var_os(variable);
    prefix.unwrap_or_else(|| panic!("{variable} is not set: run `make test-all`")).into()
}

fn on(library: &Path) -> Bench {
    assert!(library.exists(), "the driver {} is missing", library.display());
    Bench::on(&[Driver::Library(library.to_str().unwrap())])
}

pub fn pocl_7() -> Bench {
    on(&prefix("POCL7_PREFIX").join("lib/libpocl.so.2"))
}

/// It needs a later C++ library than Debian's, which would be loaded first.
pub fn intel() -> Bench {
    let folder = prefix("INTEL_OPENCL_PREFIX").join("lib");
    on(&folder.join("intel-ocl-cpu/libintelocl.so"))
        .with("LD_PRELOAD", folder.join("libstdc++.so.6"))
}

fn all_match(recorder: &Bench, player: &Bench, scenarios: &[String]) {
    for scenario in scenarios {
        let trace = recorder.unnoticed_trace_of(scenario);
        player.replay(&trace).about(scenario).matches_wholly().assert_export_agrees(player, &trace);
    }
}

fn newer_features(bench: &Bench) -> Vec<String> {
    let programs = ["spirv", "usm", "svm", "command_buffers"];
    let scenarios = programs.iter().flat_map(|program| bench.scenarios(program));
    scenarios.chain(["programs includes-quoted".to_owned()]).collect()
}

#[test]
fn newer_features_on_pocl_7() {
    let bench = pocl_7();
    all_match(&bench, &bench, &newer_features(&bench));
}

#[test]
fn newer_features_on_intel() {
    let bench = intel();
    all_match(&bench, &bench, &[newer_features(&bench), bench.scenarios("pipes")].concat());
}

#[test]
fn extensions_of_pocl_7_and_intel() {
    let scenarios = |names: [&str; 2]| names.map(|name| format!("extensions {name}"));
    let (pocl, intel) = (pocl_7(), intel());
    all_match(&pocl, &pocl, &scenarios(["device-address", "mutable-dispatch"]));
    all_match(&intel, &intel, &scenarios(["global-variable", "mutable-dispatch"]));

    pocl.record("t", "extensions device-address");
    pocl.run("cltape cut t --launches 2 -o cut").expect(0);
    pocl.replay(&pocl.path("cut")).matches_wholly();
    pocl.run("cltape redact t -o redacted").expect(0);
    pocl.replay(&pocl.path("redacted")).has("/launches", 2);
    pocl.run("cltape sanitize t").expect(0);
}

#[test]
fn spirv_and_usm_move_between_the_two() {
    let (pocl, intel) = (pocl_7(), intel());
    let scenarios = [pocl.scenarios("spirv"), pocl.scenarios("usm")].concat();
    all_match(&pocl, &intel, &scenarios);
    all_match(&intel, &pocl, &scenarios);
}

#[test]
fn command_buffers_move_between_revisions_of_their_extension() {
    let (early, current) = (Bench::on_pocl(), pocl_7());
    for (recorder, player, needed) in [(&early, &current, "before"), (&current, &early, "from")] {
        let trace = recorder.unnoticed_trace_of("command_buffers sync-points");
        player.replay(&trace).matches_wholly();
        // An exported program makes the recorded calls, and so refuses the other revision.
        let ran = player.repro(&player.export(&trace), "");
        ran.expect(2).remarks(&format!("needs cl_khr_command_buffer {needed} revision 0.9.5"));
    }
}

#[test]
fn what_kernels_print_is_recorded_and_compared() {
    for bench in [pocl_7(), intel()] {
        let trace = bench.unnoticed_trace_of("printing amid-host-output");
        bench
            .replay(&trace)
            .is("match")
            .has("/printed/lines", 2)
            .has("/printed/agreement", "exact");
        let trace = bench.trace_of("printing only-on-failure");
        Bench::on(&[Driver::Oclgrind]).replay(&trace).is("mismatch");
    }
}

#[test]
fn destructors_frees_and_times_show_that_commands_are_done() {
    for bench in [pocl_7(), intel()] {
        bench.scenarios("proofs").iter().for_each(|scenario| bench.assert_proves(scenario));
    }
}

#[test]
fn system_svm_is_incomplete() {
    for bench in [pocl_7(), intel()] {
        let report = bench.replay(&bench.unnoticed_trace_of("unportable system-svm"));
        report.is("incomplete").says("/problem/message", "system SVM");
    }
}

#[test]
fn spirv_is_incomplete_on_a_driver_without_it() {
    let intel = intel();
    let report = Bench::on(&[Driver::Oclgrind]).replay(&intel.trace_of("spirv defaults"));
    report.is("incomplete").has("/problem/function", "clCreateProgramWithIL");
}

/// Intel's blocking writes return early, and FFmpeg uses each fresh image on another queue at once.
#[test]
fn the_fill_of_fresh_memory_is_never_overtaken() {
    let (pocl, ffmpeg) = (Bench::on_pocl(), repository().join("tests/corpus/ffmpeg.sh"));
    pocl.record("ffmpeg.cltape", ffmpeg.to_str().unwrap()).expect(0);
    let trace = pocl.path("ffmpeg.cltape");
    intel().run(&format!("cltape diff {} --device 0:0 --device 0:0", trace.display())).expect(0);
}

#[test]
fn sanitize_finds_the_same_on_every_driver() {
    let (pocl, intel, rusticl) = (pocl_7(), intel(), Bench::on(&[Driver::Rusticl]));
    for name in
        ["alignment", "bounds", "generic", "images", "innocent", "numbers", "races", "unwritten"]
    {
        pocl.finds_the_marked_faults(name);
        intel.finds_the_marked_faults(name);
    }
    intel.finds_the_marked_faults("barriers");
    intel.finds_the_faults_from(self::intel(), "half");
    for name in ["alignment", "images", "numbers", "races", "unwritten"] {
        rusticl.finds_the_marked_faults(name);
    }
}

#[test]
fn an_image_over_a_buffer_has_its_row_pitch() {
    let bench = intel();
    assert_eq!(bench.rules_broken_by("forbidden pitched-race"), ["queue-race"]);
    assert_eq!(bench.rules_broken_by("forbidden pitched-race fixed"), [""; 0]);
}

#[test]
fn a_smaller_last_group_is_not_blamed_where_it_is_allowed() {
    let bench = intel();
    assert_eq!(bench.rules_broken_by("failures required-size-non-uniform fixed"), [""; 0]);
    bench.record("t", "failures required-size-non-uniform");
    bench.run("cltape analyze t").expect(1).prints("`reqd_work_group_size` of 64");
}
