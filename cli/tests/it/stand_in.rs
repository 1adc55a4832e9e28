//! The shim passes for a loader and for a layer, and the program cannot tell.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use cltape_format::api::Function;
use serde_json::json;

use crate::support::{Bench, Driver, Run};

/// The symbols that have a version, as `NAME@@VERSION`.
fn exports(bench: &Bench, library: &Path) -> BTreeSet<String> {
    let listing = bench.command("nm --dynamic --defined-only --just-symbols").arg(library).run();
    listing.expect(0).stdout.lines().filter(|line| line.contains('@')).map(str::to_owned).collect()
}

fn loader_exports(bench: &Bench) -> BTreeSet<String> {
    let path = bench.run("cc -print-file-name=libOpenCL.so.1").expect(0).stdout;
    exports(bench, path.trim().as_ref())
}

#[test]
fn it_exports_all_that_the_loader_does_and_all_core_functions() {
    let bench = Bench::on(&[]);
    let specs = Function::ALL.iter().map(|function| function.spec());
    let core =
        specs.filter_map(|f| Some(format!("{}@@OPENCL_{}", f.name, f.origin.core_version()?)));
    let core: BTreeSet<_> = core.collect();
    assert_eq!(core.len(), 115);
    let missing = &(&core | &loader_exports(&bench)) - &exports(&bench, &bench.shim());
    assert_eq!(missing, BTreeSet::new());
}

#[test]
fn every_function_of_the_loader_is_passed_on_and_logged_once() {
    let bench = Bench::on_pocl();
    let exports = loader_exports(&bench);
    let names: Vec<_> =
        exports.iter().filter_map(|symbol| Some(symbol.split_once('@')?.0)).collect();
    assert!(names.len() >= 114, "{names:?}");
    let trace = bench.unnoticed_trace_of(&format!("null_calls {}", names.join(" ")));
    let info = bench.command("cltape info --format json").arg(&trace).run().expect(0).json();
    let once_each: BTreeMap<_, _> = names.iter().map(|name| (name, 1)).collect();
    assert_eq!(info["functions"], json!(once_each));
    bench.replay(&trace).is("match").has("/recorded_failures/gone", 0);
}

#[test]
fn as_a_layer_it_honours_a_short_table_and_outlives_its_unloading() {
    let bench = Bench::on(&[]).with("CLTAPE_OUTPUT", "t");
    bench.compile("strict_loader", "-ldl");
    bench.command("./strict_loader").arg(bench.shim()).run().expect(0);
    assert_eq!(bench.info("t")["functions"], json!({"clFlush": 2}));
}

/// ocl-icd cuts the variable up as it reads it.
#[test]
fn children_inherit_the_whole_list_of_layers() {
    let bench = Bench::on_pocl();
    let layer = bench.compile("opencl_layers", "-shared -fPIC");
    let ran = bench.with("OPENCL_LAYERS", layer).record("t", "processes exec");
    assert_eq!(ran.stderr.matches("a neighbour saw clCreateContext").count(), 2, "{ran}");
}

#[test]
fn what_a_driver_calls_itself_is_not_the_programs() {
    let functions = [Driver::Pocl, Driver::Quirky].map(|driver| {
        let bench = Bench::on(&[driver]);
        bench.record("t", "transfers blocking");
        bench.info("t")["functions"].take()
    });
    assert_eq!(functions[0], functions[1]);
}

#[test]
fn an_address_that_is_reused_gets_a_new_id() {
    let bench = Bench::on(&[Driver::Quirky]);
    bench.record("t", "quirks reused-address");
    let calls = bench.dump("t", "call");
    let of = |function, pointer| {
        let calls = calls.iter().filter(|call| call["function"] == function);
        calls.map(|call| call.pointer(pointer).unwrap().to_string()).collect::<Vec<_>>()
    };
    let created = of("clCreateSampler", "/result");
    assert_eq!(created.iter().collect::<BTreeSet<_>>().len(), 3, "{created:?}");
    assert_eq!(of("clReleaseSampler", "/arguments/sampler"), created);
}

#[test]
fn timing_hides_from_the_programs_own_queries() {
    let bench = Bench::on_pocl();
    let alone = bench.run("queue_queries").expect(0).prints("CL_PROFILING_INFO_NOT_AVAILABLE");
    let timed = bench.run("cltape record -o t --timing -- queue_queries").expect(0);
    assert_eq!(timed.stdout, alone.stdout);
    assert_eq!(bench.dump("t", "timing").len(), 6);
}

/// The events of `--timing` must keep nothing alive, and `--sync` must wait for no command.
#[test]
fn timing_and_sync_change_no_result_and_add_no_deadlock() {
    let bench = Bench::on_pocl();
    for options in ["--timing", "--sync"] {
        for program in [
            "transfers gated-write",
            "events unblocked-in-finish",
            "events released-queue",
            "events destructor-callback",
            "devices property-lists",
            "programs rebuild",
            "bad_calls aliased-events",
        ] {
            let (trace, _) = bench.trace_with(options, &bench.command(program), 0);
            bench.replay(&trace).about(&format!("{options} {program}")).matches_wholly();
        }
    }
}

#[test]
fn sync_flushes_the_trace_in_each_launch() {
    let bench = Bench::on_pocl();
    let watcher = bench.compile("sync_watcher", "-shared -fPIC");
    let bench = bench.with("LD_PRELOAD", watcher);
    let syncs_in_launches = |options| {
        let (_, ran) = bench.trace_with(options, &bench.command("processes plain"), 0);
        ran.stderr.matches("synced in a launch").count()
    };
    assert_eq!(["", "--sync"].map(syncs_in_launches), [0, 1]);
}
