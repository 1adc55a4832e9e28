//! Calls are traced back to the program's source, or as near to it as its files allow.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, Run, column, repository};

/// The number of the line of a neighbour that ends in this comment.
fn marked(file: &str, mark: &str) -> usize {
    let source = fs::read_to_string(repository().join("cli/tests/it/neighbours").join(file));
    source.unwrap().lines().position(|line| line.ends_with(&format!("// {mark}"))).unwrap() + 1
}

/// The callers of one function, in the order of its calls.
fn callers(bench: &Bench, function: &str) -> Vec<Value> {
    let mut calls = bench.dump("t", "call");
    calls.retain(|call| call["function"] == function);
    column(&calls.into(), "host")
}

#[track_caller]
fn assert_lines_of_caller(bench: &Bench, module: &str) {
    for (called, mark, function) in [
        ("clCreateContext", "context", "work"),
        ("clCreateBuffer", "refused", "hidden"),
        ("clGetDeviceInfo", "query", "work"),
        ("clSetKernelArg", "argument", "work"),
    ] {
        let host = &callers(bench, called)[0];
        assert!(host["file"].as_str().is_some_and(|file| file.ends_with("/caller.c")), "{host}");
        let expected = json!([marked("caller.c", mark), function, module]);
        assert_eq!(json!([host["line"], host["function"], host["module"]]), expected);
    }
    assert_eq!(callers(bench, "clGetDeviceIDs"), [Value::Null]);
}

#[test]
fn lines_are_found_however_the_program_was_linked_and_ended() {
    for flags in ["-O0 -g", "-O2 -g -no-pie", "-O2 -gdwarf-4 -gz", "-O1 -g -Wl,--build-id=none"] {
        let bench = Bench::on_pocl();
        bench.compile("caller", &format!("{flags} -lOpenCL"));
        bench.run("cltape record -o t -- ./caller dies").expect(128 + 9);
        fs::remove_file(bench.path("caller")).unwrap();
        assert_lines_of_caller(&bench, "caller");
    }
}

#[test]
fn a_loader_a_layer_or_a_preload_in_between_is_passed_over() {
    let bench = Bench::on_pocl();
    bench.compile("caller", "-O1 -g -lOpenCL");
    let preload = bench.compile("ld_preload", "-O0 -g -shared -fPIC");
    let layer = bench.compile("opencl_layers", "-O0 -g -shared -fPIC");
    let record = |program| bench.command(&format!("cltape record -o t -- {program}"));
    record("./caller").env("LD_PRELOAD", preload).run().expect(0);
    assert_lines_of_caller(&bench, "caller");
    record("env -u LD_PRELOAD -u LD_LIBRARY_PATH ./caller")
        .env("OPENCL_LAYERS", layer)
        .run()
        .expect(0);
    assert_eq!(bench.info("t")["process_list"][0]["way_in"], "layer");
    assert_eq!(callers(&bench, "clCreateContext")[0]["line"], marked("caller.c", "context"));
}

#[test]
fn a_library_gives_lines_with_debug_information_and_its_export_without() {
    let bench = Bench::on_pocl();
    bench.compile("caller", "-O1 -g -shared -fPIC -lOpenCL");
    bench.compile("plugin", "-ldl");
    bench.run("objcopy --only-keep-debug caller caller.debug").expect(0);
    bench.run("objcopy --strip-all --add-gnu-debuglink=caller.debug caller").expect(0);
    bench.record("t", "./plugin ./caller");
    assert_lines_of_caller(&bench, "caller");

    fs::remove_file(bench.path("caller.debug")).unwrap();
    bench.record("t", "./plugin ./caller");
    bench.run("cltape dump t").prints("in work (caller)");
    let host = &callers(&bench, "clCreateBuffer")[0];
    assert_eq!(json!([host["line"], host["function"]]), json!([null, "work"]));
}

#[test]
fn calls_through_one_wrapper_keep_their_own_lines() {
    let bench = Bench::on_pocl();
    let source = repository().join("cli/tests/it/neighbours/wrapped.cpp");
    let lines = ["first", "second"].map(|mark| marked("wrapped.cpp", mark)).repeat(3);
    for level in ["-O2", "-O0"] {
        let mut compiler = bench.command(&format!("c++ {level} -g -o wrapped"));
        compiler.arg(&source).arg("-lOpenCL").run().expect(0);
        bench.record("t", "./wrapped");
        assert_eq!(column(&callers(&bench, "clCreateBuffer").into(), "line"), lines, "{level}");
    }
    bench.run("objcopy --strip-debug wrapped").expect(0);
    bench.record("t", "./wrapped");
    assert_eq!(callers(&bench, "clCreateBuffer")[0]["function"], "solver::allocate");
}

#[test]
fn by_hand_the_address_remains_and_leads_to_the_line() {
    let bench = Bench::on_pocl().with("CLTAPE_OUTPUT", "t");
    bench.compile("caller", "-O1 -g -lOpenCL");
    for variable in ["LD_PRELOAD", "OPENCL_LAYERS"] {
        bench.command("./caller").env(variable, bench.shim()).run().expect(0);
        let host = &callers(&bench, "clCreateBuffer")[0];
        assert_eq!(json!([host["module"], host["line"]]), json!(["caller", null]));
        let lookup = format!("addr2line -e caller {:#x}", host["address"].as_u64().unwrap());
        bench.run(&lookup).prints(&format!("caller.c:{}", marked("caller.c", "refused")));
    }
}

#[test]
fn a_program_that_was_rebuilt_during_the_run_gets_no_lines() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let bench = Bench::on_pocl();
        fs::rename(bench.compile("caller", &format!("-O2 -g {flags} -lOpenCL")), bench.path("new"))
            .unwrap();
        bench.compile("caller", &format!("-O0 -g {flags} -lOpenCL"));
        let mut record = bench.command("cltape record -o t -- sh -c");
        record.arg("./caller && mv new caller && touch -d tomorrow caller").run().expect(0);
        let host = &callers(&bench, "clCreateBuffer")[0];
        assert_eq!(json!([host["module"], host["function"]]), json!(["caller", null]));
    }
}

#[test]
fn a_finding_names_the_line_unless_callers_were_left_out() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    bench.run("cltape check -o t -- apu_limit").expect(1).prints("clCreateBuffer at apu_limit.c:");
    let report = bench.run("cltape analyze t --format json").json();
    assert_eq!(report["findings"][0]["sites"][0]["host"]["file"], "kernels/cases/apu_limit.c");

    bench.run("cltape record --no-callers -o t -- apu_limit").expect(1);
    assert!(bench.dump("t", "call").iter().all(|call| call["host"].is_null()));
}
