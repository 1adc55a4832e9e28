//! A build's options and sources in `replay`, `diff` and the exported program.

use std::fs;
use std::path::{Path, PathBuf};

use cltape_format::Value;
use cltape_format::api::{Arg, Function};

use crate::forgery::with_arguments;
use crate::round_trip::Report;
use crate::support::{Bench, Driver, Run};

fn built_with(bench: &Bench, builds: &[&str]) -> PathBuf {
    bench.trace_with("", bench.command("build_options").args(builds), 0).0
}

#[test]
fn a_definition_that_looks_like_options_is_kept_on_every_driver() {
    let pocl = Bench::on_pocl();
    // The second build must not inherit the first one's definition.
    let trace = built_with(&pocl, &[r#"-DVALUE="data[i] -i""#, "-w"]);
    let folder = pocl.export(&trace);
    for driver in [Driver::Pocl, Driver::Oclgrind, Driver::Rusticl] {
        let bench = Bench::on(&[driver]);
        bench.replay(&trace).matches_wholly().has("/checks/exact", 2);
        bench.repro(&folder, "").expect(0);
    }
}

#[test]
fn a_lost_option_that_can_change_results_is_incomplete_and_no_mismatch() {
    let oclgrind = Bench::on(&[Driver::Oclgrind]);
    fs::write(oclgrind.path("value.h"), "#define VALUE get_local_size(0) + 1\n").unwrap();
    let trace = built_with(&oclgrind, &["-imacros value.h"]);
    (oclgrind.replay(&trace).is("incomplete").has("/checks/different", 0))
        .has("/problem/function", "clBuildProgram")
        .says("/problem/message", "-imacros value.h");

    let both = Bench::on(&[Driver::Oclgrind, Driver::Pocl]);
    let mut diff = both.command("cltape diff --format json --device oclgrind --device pocl");
    Report::of(diff.arg(&trace).run()).is("incomplete");

    let ran = oclgrind.repro(&oclgrind.export(&trace), "").expect(2).remarks("-imacros value.h");
    assert!(!ran.stdout.contains("PASSED") && !ran.stdout.contains("FAILED"), "{ran}");
}

#[test]
fn options_that_cannot_change_results_go_without_harm() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    let real = built_with(&pocl, &["-DVALUE=i"]);
    let options = "-DVALUE=i -I /none -g -cl-nv-arch sm_70 -cl-nv-maxrregcount 64 -save-temps";
    let options = [(Arg::options, Value::bytes(options.as_bytes()))];
    let trace = with_arguments(&real, Function::clBuildProgram, &options);
    oclgrind.replay(&trace).matches_wholly().says("/adaptations", "-cl-nv-arch sm_70");
    oclgrind.repro(&pocl.export(&trace), "").expect(0);
}

#[test]
fn a_vendors_options_go_or_stay_with_their_operands() {
    let pocl = Bench::on_pocl();
    let (old_intel, intel) = ("Intel(R) OpenCL HD Graphics", "Intel(R) OpenCL Graphics");
    let amd = "AMD Accelerated Parallel Processing";
    for (platforms, options) in [
        (
            ["NVIDIA CUDA"; 2],
            "-cl-nv-maxrregcount 64 -cl-nv-arch sm_70 -cl-nv-opt-level 2 -cl-nv-verbose",
        ),
        (
            [old_intel, intel],
            "-ze-opt-large-grf-kernel assign -cl-intel-num-thread-per-eu 4 -ze-opt-level=1",
        ),
        (
            [intel, old_intel],
            "-cl-reqd-eu-thread-count 8 -ze-take-global-address -cl-intel-unlisted 2",
        ),
        (["ARM Platform"; 2], "-cl-arm-non-uniform-work-group-size -fkernel-vectorizer=x4"),
        ([amd; 2], "-mwavefrontsize64 -mno-cumode -O3 -Wall -fno-bin-source"),
    ] {
        let [recorder, player] = platforms.map(|platform| {
            let bench = Bench::on_pocl().with_other_compiler();
            bench.with("COMPILER_PLATFORM", platform).with("COMPILER_OPTION", options)
        });
        let trace = built_with(&recorder, &[&format!("{options} -DVALUE=i")]);
        let folder = pocl.export(&trace);
        pocl.replay(&trace).about(options).matches_wholly().says("/adaptations", "left out");
        pocl.repro(&folder, "").expect(0);
        // The layer refuses a build without them.
        player.replay(&trace).about(options).matches_wholly();
        player.repro(&folder, "").expect(0);
    }
}

#[test]
fn a_standard_that_the_device_lacks_counts_where_the_source_asks_for_it() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    oclgrind.replay(&built_with(&pocl, &["-cl-std=CL2.0 -DVALUE=i"])).matches_wholly();
    let trace = built_with(&pocl, &["-cl-std=CL2.0 -DVALUE=__OPENCL_C_VERSION__"]);
    oclgrind.replay(&trace).is("incomplete").says("/problem/message", "-cl-std=CL2.0");
}

#[test]
fn arguments_are_exported_in_their_parameters_types() {
    let bench = Bench::on_pocl();
    // PoCL describes the parameters only in the second case.
    for options in ["-w", "-cl-kernel-arg-info"] {
        let folder = bench.export(&built_with(&bench, &[options]));
        let main = fs::read_to_string(folder.join("main.c")).unwrap();
        for passed in [
            "1, cl_float, 0.0f",
            "2, cl_float, 0.0f",
            "3, cl_float, NAN",
            "4, cl_short3, {-1, 0, 1, 0}",
            "(cl_float[]){0.0f, 0.0f, 0.0f}",
        ] {
            assert!(main.contains(passed), "{passed} in {main}");
        }
        bench.repro(&folder, "").expect(0);
    }
}

fn edit(file: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(from), "{text}");
    fs::write(file, text.replace(from, to)).unwrap();
}

#[test]
fn an_edit_to_a_source_runs_although_the_trace_has_its_binary() {
    let bench = Bench::on_pocl();
    let folder = bench.export(&bench.trace_of("programs binary-round-trip"));
    let loads_binary = || {
        let (trace, _) =
            bench.trace_with("", &bench.command(&format!("{}/repro", folder.display())), 0);
        bench.info(trace.to_str().unwrap()).to_string().contains("clCreateProgramWithBinary")
    };
    assert!(loads_binary());
    for file in fs::read_dir(folder.join("kernels")).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "cl") {
            edit(&file, "+ salt", "- salt");
        }
    }
    bench.repro(&folder, "").expect(1).prints("was edited");
}

#[test]
fn an_edit_to_a_header_gets_past_a_drivers_cache() {
    let (pocl, rusticl) = (Bench::on_pocl(), Bench::on(&[Driver::Rusticl]));
    let folder = pocl.export(&pocl.trace_of("programs includes headers"));
    rusticl.repro(&folder, "").expect(0);
    let header = folder.join("kernels/include-1/cltape-include-0.h");
    fs::write(&header, fs::read_to_string(&header).unwrap() + "\n#error edited\n").unwrap();
    rusticl.repro(&folder, "").expect(1).prints("CL_BUILD_PROGRAM_FAILURE");
}
