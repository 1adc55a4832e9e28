//! The shim reaches every kind of program, once, and beside whatever else the user loads.

use std::fs;

use serde_json::Value;

use crate::support::{Bench, Ran, Run};

fn record_by_hand(bench: &Bench, variable: &str, program: &str) -> Value {
    let mut command = bench.command(program);
    command.env(variable, bench.shim()).env("CLTAPE_OUTPUT", variable).run().expect(0);
    bench.info(variable)
}

#[test]
fn each_way_alone_and_all_together_record_the_same_calls() {
    let bench = Bench::on_pocl();
    bench.record("t", "processes plain");
    let together = bench.info("t");
    assert_eq!(together["functions"]["clEnqueueNDRangeKernel"], 1);
    for (variable, way) in [("LD_PRELOAD", "export"), ("OPENCL_LAYERS", "layer")] {
        let alone = record_by_hand(&bench, variable, "processes plain");
        assert_eq!(alone["functions"], together["functions"], "{variable}");
        assert_eq!(alone["process_list"][0]["way_in"], way);
    }
    bench.run("cltape info LD_PRELOAD").prints("in front of the loader");
    bench.run("cltape info OPENCL_LAYERS").prints("as a layer of the loader");
}

#[test]
fn a_loader_is_reached_by_whatever_name_it_is_opened() {
    let bench = Bench::on_pocl();
    let expected = record_by_hand(&bench, "OPENCL_LAYERS", "dlopened")["functions"].take();
    assert_eq!(expected["clBuildProgram"], 1);
    let absolute = bench.run("cc -print-file-name=libOpenCL.so.1").stdout;
    for name in ["libOpenCL.so", "libOpenCL.so.1", absolute.trim()] {
        bench.record("t", &format!("dlopened {name}"));
        assert_eq!(bench.info("t")["functions"], expected, "{name}");
    }
}

#[test]
fn the_users_own_preload_and_layer_still_see_the_calls() {
    for variable in ["LD_PRELOAD", "OPENCL_LAYERS"] {
        let bench = Bench::on_pocl();
        let library = bench.compile(&variable.to_lowercase(), "-shared -fPIC");
        let mut command = bench.command("cltape record -o t -- processes fork-after-platforms");
        let ran = command.env(variable, library).run().expect(0);
        assert_eq!(ran.stderr.matches("a neighbour saw clCreateContext").count(), 3, "{ran}");
        assert_eq!(bench.info("t")["functions"]["clCreateContext"], 3, "{variable}");
    }
}

#[test]
fn the_users_search_paths_are_kept_and_gain_no_empty_entry() {
    let bench = Bench::on(&[]);
    let shim = bench.shim();
    let (library, folder) = (shim.display(), shim.parent().unwrap().display());
    let seen = |variable, value| {
        let mut command = bench.command(&format!("cltape record -o t -- printenv {variable}"));
        command.env(variable, value).run().expect(0).stdout.trim_end().to_owned()
    };
    assert_eq!(seen("LD_LIBRARY_PATH", ""), folder.to_string());
    assert_eq!(seen("LD_LIBRARY_PATH", "/a b:/c"), format!("{folder}:/a b:/c"));
    assert_eq!(seen("LD_PRELOAD", "libm.so.6 libc.so.6"), format!("libm.so.6:libc.so.6:{library}"));
    assert_eq!(seen("OPENCL_LAYERS", "/mine.so"), format!("{library}:/mine.so"));
}

#[test]
fn a_program_built_with_address_sanitizer_runs_with_its_options() {
    let bench = Bench::on_pocl().with("ASAN_OPTIONS", "exitcode=77");
    bench.compile("overflow", "-fsanitize=address -lOpenCL");
    bench.run("cltape record -o t -- ./overflow").expect(77).remarks("stack-buffer-overflow");
    assert_eq!(bench.info("t")["calls"], 1);
}

#[test]
fn a_process_that_never_calls_opencl_leaves_no_mark() {
    let bench = Bench::on_pocl();
    let mut shell = bench.command("sh -c true");
    let ran = shell.env("LD_PRELOAD", bench.shim()).env("CLTAPE_OUTPUT", "t").run().expect(0);
    assert_eq!((ran.stderr.as_str(), fs::exists(bench.path("t")).unwrap()), ("", false));
}

#[test]
fn leak_sanitizer_finds_what_it_finds_without_the_shim() {
    let bench = Bench::on_pocl();
    bench.compile("leaker", "-fsanitize=address -pthread -lOpenCL");
    // The stacks have the shim's frames in them, and a stale pointer in a driver's thread can hide
    // a few objects. So only the places that leak are counted.
    let direct_leaks = |ran: Ran| {
        let lines = ran.stderr.lines().filter(|line| line.starts_with("Direct leak"));
        (ran.status, lines.count())
    };
    for leaked in ["none", "event", "buffer", "queue", "host"] {
        let alone = direct_leaks(bench.run(&format!("./leaker {leaked}")));
        assert_eq!(alone.0, i32::from(leaked != "none"), "{leaked}");
        for options in ["", "--timing"] {
            let recorded = bench.run(&format!("cltape record -o t {options} -- ./leaker {leaked}"));
            assert_eq!(direct_leaks(recorded), alone, "{leaked} {options}");
        }
    }
}
