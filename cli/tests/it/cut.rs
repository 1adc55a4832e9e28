//! `cltape cut`.

use std::fs;

use serde_json::Value;

use crate::support::{Bench, column};

const STEPS: &str = "
int twice(int x) { return 2 * x; }
int unused_helper(int x) { return x; }
kernel void first(global int *a) { a[get_global_id(0)] += unused_helper(1); }

// It mentions first only in this comment.
kernel void second(global const int *a, global int *b) { b[get_global_id(0)] = twice(a[0]); }
kernel void third(global int *c) { c[get_global_id(0)] = __LINE__; }
//! buffer a int 64 5
//! buffer b int 64 fresh
//! buffer c int 65536 ramp
//! launch first 64 any a
//! launch third 64 any c
//! launch second 64 any a b
//! launch first 64 any a
//! read a
";

fn count(bench: &Bench, trace: &str, function: &str) -> usize {
    bench.dump(trace, "call").iter().filter(|call| call["function"] == function).count()
}

#[test]
fn a_cut_has_only_what_its_launch_uses_and_serves_every_command() {
    let bench = Bench::on_pocl();
    bench.record_kernels(STEPS);
    (bench.run("cltape cut t --launches 3 -o cut").expect(0))
        .prints("launch 3, with 1 upload and 1 read-back")
        .prints("computed by");
    let counts = ["clCreateKernel", "clCreateBuffer"].map(|it| count(&bench, "cut", it));
    assert_eq!(counts, [1, 2]);
    assert_eq!(bench.shown_bytes("cut --launch 1 --arg b"), 12_i32.to_le_bytes().repeat(64));

    let cut = bench.path("cut");
    let report = bench.replay(&cut).matches_wholly().has("/launches", 1);
    report.assert_export_agrees(&bench, &cut);
    report.assert_dead_device_shows(&cut);
    bench.run("cltape diff cut --device pocl --device pocl").expect(0);
    bench.run("cltape analyze cut --fail-on warning").expect(0);
    bench.run("cltape redact cut -o plain").expect(0);
    bench.replay(&bench.path("plain")).is("match");

    let bare = Bench::on(&[]);
    fs::copy(&cut, bare.path("cut")).unwrap();
    bare.run("cltape show cut --launch 1").expect(0).prints("each finite number is 12");
    bare.run("cltape cut cut --launches 1 -o again").expect(0).prints("data: from the trace");
    bench.replay(&bare.path("again")).matches_wholly();
}

#[test]
fn export_leaves_out_what_nothing_launches_and_lines_keep_their_numbers() {
    let bench = Bench::on_pocl();
    bench.record_kernels(STEPS);
    let source_of = |launches: &str| {
        bench.run(&format!("cltape cut t --launches {launches} -o cut{launches}")).expect(0);
        let folder = bench.export(&bench.path(&format!("cut{launches}")));
        bench.repro(&folder, "").expect(0);
        let sources = glob::glob(&format!("{}/**/*.cl", folder.display())).unwrap().flatten();
        sources.map(|path| fs::read_to_string(path).unwrap()).collect::<String>()
    };
    let has = |source: String| {
        ["twice(", "unused_helper(", "first(", "second(", "third("].map(|it| source.contains(it))
    };
    assert_eq!(has(source_of("3")), [true, false, false, true, false]);
    assert_eq!(has(source_of("2")), [false, false, false, false, true]);

    bench.run("cltape export cut2 --keep-unused -o whole").expect(0);
    bench.run("grep -rq unused_helper whole").expect(0);
}

#[test]
fn export_keeps_a_function_that_only_another_device_calls() {
    let bench = Bench::on_pocl();
    bench.record_kernels(
        "#define CALL(name) name##_of(1)
        int elsewhere(void) { return 1; }
        int size_of(int x) { return x; }
        #if 0
        __attribute__((reqd_work_group_size(2, 1, 1)))
        #endif
        kernel void idle(global int *a) {}
        kernel void k(global int *a) {
        #ifdef ANOTHER_DEVICE
            a[0] = elsewhere();
        #endif
            a[1] = CALL(size);
        }
        kernel void never(global int *a) {}
        //! buffer a int 2 0
        //! launch k 1 any a
        //! read a",
    );
    bench.repro(&bench.export(&bench.path("t")), "").expect(0);
    for (text, status) in
        [("int.elsewhere", 0), ("int.size_of", 0), ("void.idle", 0), ("void.never", 1)]
    {
        bench.run(&format!("grep -rq {text} t.repro")).expect(status);
    }
}

#[test]
fn a_range_keeps_the_calls_between_its_launches() {
    let bench = Bench::on_pocl();
    bench.record("t", "histories checkpoint 40");
    bench.run("cltape cut t --launches 30.. -o cut").expect(0);
    let launches =
        |trace| bench.run(&format!("cltape show {trace} --format json")).json()["launches"].take();
    let kernels = |trace| column(&launches(trace), "kernel");
    assert_eq!(kernels("cut"), kernels("t")[29..]);
    bench.replay(&bench.path("cut")).matches_wholly();
    let reads = bench.dump("cut", "call").into_iter().map(|call| call["function"].clone());
    let mut reads = reads.skip_while(|function| function != "clEnqueueReadBuffer");
    assert!(reads.any(|function| function == "clEnqueueNDRangeKernel"), "the program's own read");
    bench.run("cltape cut t --launches 30..9999 -o more").refuses("there is no launch 9999");
}

#[test]
fn a_launch_that_crashes_is_cut_with_its_state() {
    let bench = Bench::on_pocl();
    let (trace, _) = bench.trace_with("", &bench.command("histories accumulated 20"), 139);
    fs::rename(trace, bench.path("t")).unwrap();
    let list = bench.run("cltape show t --kernel fault_at_goal --format json").json();
    let launch: &Value = &list["launches"][0]["launch"];
    bench.run(&format!("cltape cut t --launches {launch} -o cut")).expect(0).prints("SIGSEGV");
    bench.replay(&bench.path("cut")).is("crashed").has("/problem/kernel", "fault_at_goal");
}

#[test]
fn state_that_no_buffer_holds_is_not_lost_in_silence() {
    let bench = Bench::on_pocl();
    bench.record_kernels(
        "global int calls;
        kernel void count(global int *out) { *out = ++calls; }
        //! options -cl-std=CL2.0
        //! buffer out int 1 0
        //! launch count 1 any out
        //! launch count 1 any out",
    );
    let has_kept_count = bench.shown_bytes("t --launch 2 --arg out") == 2_i32.to_le_bytes();
    assert!(has_kept_count);
    bench
        .run("cltape cut t --launches 2 -o cut")
        .expect(1)
        .prints("other results than in the whole");
}

/// The program works out on the host what each launch must leave.
#[test]
fn any_launch_of_random_calls_gives_the_same_outputs_alone() {
    for seed in 1..=3 {
        let bench = Bench::on_pocl();
        fs::create_dir(bench.path("expected")).unwrap();
        bench.record("t", &format!("random_calls {seed} 60 expected"));
        let files = fs::read_dir(bench.path("expected")).unwrap().flatten();
        let files: Vec<_> = files.map(|file| file.file_name().into_string().unwrap()).collect();
        assert!(files.len() > 5);
        for name in files {
            let (launch, argument) = name.split_once('-').unwrap();
            let (cut, expected) =
                (bench.path(launch), fs::read(bench.path(&format!("expected/{name}"))).unwrap());
            if !cut.exists() {
                bench.run(&format!("cltape cut t --launches {launch} -o {launch}")).expect(0);
                bench.replay(&cut).about(&format!("seed {seed}, {name}")).matches_wholly();
            }
            let shown = bench.shown_bytes(&format!("{launch} --launch 1 --arg {argument}"));
            assert!(shown == expected, "seed {seed}, {name}");
        }
    }
}

#[test]
fn a_cut_holds_the_source_of_a_binary_and_not_the_binary() {
    let bench = Bench::on_pocl();
    let script = STEPS.replace("2 * x", "TWO * x");
    bench.record_kernels(&format!("{script}//! read b\n").replacen(
        "//! buffer",
        "//! options -DTWO=2\n//! binary\n//! buffer",
        1,
    ));
    bench.run("cltape cut t --launches 3 -o cut").expect(0);
    let functions = ["clCreateProgramWithSource", "clCreateProgramWithBinary", "clGetProgramInfo"];
    assert_eq!(functions.map(|it| count(&bench, "t", it) > 0), [true; 3]);
    assert_eq!(functions.map(|it| count(&bench, "cut", it)), [1, 0, 0]);
    assert_eq!(bench.shown_bytes("cut --launch 1 --arg b"), 12_i32.to_le_bytes().repeat(64));
    bench.replay(&bench.path("cut")).matches_wholly();
}

#[test]
fn export_keeps_all_functions_where_their_place_gives_a_value() {
    for (directive, value) in [("", "__COUNTER__"), ("#line 100", "__LINE__")] {
        let bench = Bench::on_pocl();
        bench.record_kernels(&format!(
            "{directive}
            kernel void never(global int *a) {{
                a[0] = {value};
            }}
            kernel void k(global int *a) {{ a[0] = {value}; }}
            //! buffer a int 1 0
            //! launch k 1 any a
            //! read a"
        ));
        bench.repro(&bench.export(&bench.path("t")), "").expect(0);
        bench.run("grep -rq void.never t.repro").expect(0);
    }
}
