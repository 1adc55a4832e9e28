//! `cltape sanitize`, and the commands that use it.

use std::fs;

use serde_json::{Value, json};

use crate::kernel_faults::text_of;
use crate::support::{Bench, Driver, column};

/// It stays within the buffer that `out` is a part of, so the recording survives it.
const TAIL: &str = "//! buffer whole float 256 0
//! part out whole 0 400
//! launch clear 100 any out
//! launch fill 128 32 out
//! launch fill 128 32 out
//! read whole
kernel void clear(global float *out) { out[get_global_id(0)] = 0; }
kernel void fill(global float *out)
{
    out[get_global_id(0)] = 1;
}
";

fn recorded(script: &str) -> Bench {
    let bench = Bench::on_pocl();
    bench.record_kernels(script);
    bench
}

#[track_caller]
fn findings(bench: &Bench, options: &str) -> Value {
    bench
        .run(&format!("cltape sanitize t --format json --fail-on never {options}"))
        .expect(0)
        .json()["findings"]
        .take()
}

macro_rules! marked_faults {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            Bench::on_pocl().finds_the_marked_faults(stringify!($name));
        }
    )*};
}

mod finds_what_is_marked_in {
    use super::Bench;

    marked_faults!(alignment barriers bounds generic images innocent numbers races unwritten);
}

#[test]
fn rusticl_finds_the_same() {
    Bench::on(&[Driver::Rusticl]).finds_the_marked_faults("barriers");
}

#[test]
fn checked_launches_without_a_finding_give_the_plain_results() {
    let bench = recorded(&text_of("innocent"));
    bench.run("cltape sanitize t --save-checked checked").expect(0).prints("no findings");
    bench.run("cltape replay checked --exact").expect(0).prints("8 exact, 0 close, 0 different");
}

#[test]
fn a_finding_names_the_line_the_launch_the_work_item_and_the_argument() {
    let bench = recorded(TAIL);
    let text = bench.run("cltape sanitize t").expect(1);
    let text = text.prints("error[out-of-bounds]: kernel `fill` writes `out[100]`, but `out` has 100 elements (56 times)");
    let text = text.prints(
        "10 |     out[get_global_id(0)] = 1;\n   |     ^^^^^^^^^^^^^^^^^^^^^ just after the end",
    );
    text.prints("launch 2, call")
        .prints("at run_kernels.c:")
        .prints("work-item (100)")
        .prints("3 launches checked on");

    let report = bench.run("cltape sanitize t --format json").expect(1).json();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    let fields =
        [&finding["launch"], &finding["work_item"], &finding["source"]["line"], &finding["kernel"]];
    assert_eq!(json!(fields), json!([2, [100, 0, 0], 10, "fill"]));
    assert_eq!(
        json!([report["launches"]["checked"], report["launches"]["unchecked"]]),
        json!([3, 0])
    );

    let sarif = bench.run("cltape sanitize t --format sarif").expect(1).json();
    assert_eq!(column(&sarif["runs"][0]["results"], "ruleId"), ["out-of-bounds"]);
    bench
        .run("cltape sanitize t --format html")
        .expect(1)
        .prints("<mark>out[get_global_id(0)]</mark>");
}

#[test]
fn options_choose_launches_and_rules() {
    let bench = recorded(TAIL);
    bench.run("cltape sanitize t --kernel clear").expect(0).prints("1 launch checked");
    assert_eq!(column(&findings(&bench, "--launches 3"), "launch"), [3]);
    bench
        .run("cltape sanitize t --allow out-of-bounds")
        .expect(0)
        .prints("(allowed: out-of-bounds)");
    bench.run("cltape sanitize t --kernel fil").refuses("there are `clear`, `fill`");
    bench.run("cltape sanitize t --launches 4").refuses("the trace has 3 launches");
    bench.run("cltape sanitize t --launches 1 --kernel fill").refuses("none of these launches");
}

#[test]
fn check_looks_into_kernels_on_request_and_says_so_otherwise() {
    let bench = recorded(TAIL);
    bench
        .run("cltape analyze t")
        .expect(0)
        .prints("kernels were not looked into (`cltape sanitize`)\n");
    let both = bench
        .run("cltape check --kernels -o u -- run_kernels k.cl")
        .expect(1)
        .prints("error[out-of-bounds]");
    assert!(!both.stdout.contains("not looked into"));
}

#[test]
fn a_fix_is_confirmed_through_edited_sources() {
    let bench = recorded(TAIL);
    bench.run("cltape sources t -o fix").expect(0);
    let edit =
        |new| fs::write(bench.path("fix/clear+fill.cl"), TAIL.replace("    out[", new)).unwrap();
    edit("\n    if (get_global_id(0) <= 100) out[");
    bench.run("cltape sanitize t --sources fix").expect(1).prints("--> fix/clear+fill.cl:11:");
    edit("    if (get_global_id(0) < 100) out[");
    bench.run("cltape sanitize t --sources fix").expect(0).prints("no findings");
}

#[test]
fn a_fault_is_placed_in_its_header_through_a_link_and_a_binary() {
    let (bench, helper) = (
        Bench::on_pocl(),
        "// Helpers.\n#define AT(p, i) p[i]\nvoid put(global float *to, int i)\n{\n    AT(to, i) = 1;\n}\n",
    );
    fs::write(bench.path("put.h"), helper).unwrap();
    let script = TAIL.replace("out[get_global_id(0)] = 1", "put(out, get_global_id(0))");
    for (opening, file) in [
        ("#include \"put.h\"\n//! options -I .\n//! binary\n", "put.h"),
        ("void put(global float *, int);\n//! link put.h\n", "<source>"),
    ] {
        bench.record_kernels(&format!("{opening}{script}"));
        let found = findings(&bench, "");
        let source = &found[0]["source"];
        assert!(source["file"].as_str().unwrap().ends_with(file), "{found}");
        assert_eq!(json!([source["line"], source["text"]]), json!([5, "    AT(to, i) = 1;"]));
        assert!(found[0]["notes"].to_string().contains("that is `to[i]`"), "{found}");
    }
}

#[test]
fn a_source_as_windows_saves_it_gives_the_same_finding() {
    let clean = findings(&recorded(TAIL), "");
    let saved = findings(&recorded(&format!("\u{feff}{}", TAIL.replace('\n', "\r\n"))), "");
    assert_eq!(
        json!([clean[0]["source"], clean[0]["message"]]),
        json!([saved[0]["source"], saved[0]["message"]])
    );
}

#[test]
fn a_sample_of_the_groups_is_told_and_can_be_made_whole() {
    let bench = recorded(
        "//! buffer out int 1 0
         //! launch rare 262144 64 out
         kernel void rare(global int *out) { if (get_group_id(0) == 1001) *out = get_local_id(0); }",
    );
    bench
        .run("cltape sanitize t")
        .expect(0)
        .prints("no findings")
        .prints("1 with a sample of the work-groups");
    let whole = bench
        .run("cltape sanitize t --all-groups --fail-on warning")
        .expect(1)
        .prints("[data-race]");
    assert!(!whole.stdout.contains("sample"));
}

#[test]
fn a_barrier_that_only_some_could_reach_is_a_finding_only_if_they_do() {
    let script = |is_slow| {
        format!(
            "//! buffer out int 64 0
             //! launch nested 64 64 out int:{is_slow}
             kernel void nested(global int *out, int is_slow) {{
                 if (get_local_id(0) < 4) {{
                     if (is_slow) barrier(CLK_LOCAL_MEM_FENCE);
                     out[get_local_id(0)] = 1;
                 }}
                 barrier(CLK_LOCAL_MEM_FENCE);
             }}"
        )
    };
    for (is_slow, rules) in [(0, &[][..]), (1, &["barrier-divergence"])] {
        let bench = Bench::on(&[Driver::Rusticl]);
        bench.record_kernels(&script(is_slow));
        assert_eq!(column(&findings(&bench, ""), "rule"), rules);
    }
}

#[test]
fn a_launch_that_hangs_is_named_with_its_loop() {
    let recorder = Bench::on_pocl().with_dead_device();
    recorder.record_kernels(
        "//! buffer flag int 1 0
         //! launch spin 1 1 flag
         //! launch spin 1 1 flag
         kernel void spin(volatile global int *flag) {
             for (int i = 0; i < 3; i++)
                 while (*flag == 0)
                     for (int j = 0; j < 2; j++) {}
         }",
    );
    let command = format!(
        "cltape sanitize {} --timeout 15 --format json --fail-on warning",
        recorder.path("t").display()
    );
    let report = Bench::on_pocl().run(&command).expect(1).json();
    let finding = &report["findings"][0];
    assert_eq!(
        json!([finding["rule"], finding["launch"], finding["source"]["line"]]),
        json!(["unfinished-call", 1, 6])
    );
    assert!(
        report["not_checked"][0]["message"].as_str().unwrap().starts_with("1 launch did not run")
    );
}

#[test]
fn without_clang_guard_zones_name_the_launch_and_the_buffer() {
    let bench = Bench::on_pocl().with("LIBCLANG_PATH", "/nowhere");
    bench.record_kernels(
        "//! options -cl-kernel-arg-info
         //! buffer whole float 512 1
         //! part in whole 0 400
         //! part out whole 1024 400
         //! buffer sum float 100 fresh
         //! buffer half_used float 200 fresh
         //! launch shift 100 any in half_used int:0
         //! launch shift 100 any in out int:1
         //! launch add 100 any in sum
         //! launch fill 101 any out
         //! read whole
         kernel void shift(global float *in, global float *out, int by) { out[get_global_id(0)] = in[get_global_id(0) + by]; }
         kernel void add(global float *in, global float *sum) { sum[get_global_id(0)] += in[get_global_id(0)]; }
         kernel void fill(global float *out) { out[get_global_id(0)] = 0; }",
    );
    let report = bench.run("cltape sanitize t --format json").expect(1).json();
    assert_eq!(column(&report["findings"], "launch"), [2, 4, 3]);
    let messages = json!(column(&report["findings"], "message")).to_string();
    for words in
        ["reads outside `in`", "writes at byte 400 of `out`", "reads bytes of `sum` that nothing"]
    {
        assert!(messages.contains(words), "{messages}");
    }
    assert_eq!(report["launches"]["unchecked"], 4);
    assert!(
        report["not_checked"][0]["message"]
            .as_str()
            .unwrap()
            .contains("only guard zones: libclang is not")
    );
}

#[test]
fn correct_programs_of_every_kind_have_no_finding() {
    let bench = Bench::on_pocl();
    for scenario in
        ["events", "svm", "maps"].iter().flat_map(|it| bench.scenarios(it).into_iter().take(3))
    {
        let trace = bench.trace_of(&scenario);
        let ran = bench.run(&format!("cltape sanitize {} --fail-on warning", trace.display()));
        assert_eq!(ran.status, 0, "{scenario}: {}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn reduce_keeps_a_fault_inside_a_kernel_and_export_says_what_is_clean() {
    let bench = recorded(TAIL);
    bench
        .run("cltape reduce t --keep out-of-bounds -o small")
        .expect(0)
        .prints("with 1 launch\n")
        .prints("cltape sanitize small");
    bench.run("cltape sanitize small").expect(1).prints("kernel `fill` writes `out[100]`");
    bench.run("cltape cut t --launches 1 -o clean").expect(0);
    for (trace, options, is_clean) in
        [("small", "--sanitize", false), ("clean", "--sanitize", true), ("clean", "", false)]
    {
        let folder = format!("{trace}-{}", options.len());
        bench.run(&format!("cltape export {trace} -o {folder} {options}")).expect(0);
        let readme = fs::read_to_string(bench.path(&format!("{folder}/README.md"))).unwrap();
        assert_eq!(
            readme.contains("The kernels are clean under `cltape sanitize`"),
            is_clean,
            "{readme}"
        );
    }
}

#[test]
fn a_refused_launch_is_told_even_if_no_other_ran() {
    let bench = Bench::on_pocl();
    fs::write(bench.path("k.cl"), TAIL.replace("clear 100 any", "clear 100 64")).unwrap();
    assert_ne!(bench.run("cltape record -o t -- run_kernels k.cl").status, 0);
    let ran = bench.run("cltape sanitize t").expect(0);
    ran.prints("had refused 1 launch").prints("not everything could be checked");
}

#[test]
fn check_gets_past_a_cache_of_binaries_to_check_its_kernels() {
    const BUILDS_TWICE: &str = "
import numpy, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, out = cl.CommandQueue(context), cl.Buffer(context, 0, 1000)
source = 'kernel void k(global int *out) { out[get_global_id(0)] = 1; }'
cl.Program(context, source).build(cache_dir='cache').k(queue, (251,), None, out).wait()
";
    let bench = Bench::on_pocl();
    fs::write(bench.path("job.py"), BUILDS_TWICE).unwrap();
    for _ in 0..2 {
        let ran = bench.run("cltape check --kernels -o t -- /usr/bin/python3 job.py");
        ran.expect(1).prints("writes `out[250]`");
    }
}

#[test]
fn a_dropped_start_is_named() {
    let bench = Bench::on_pocl();
    bench.run("cltape record --keep-last 4M -o t -- long_runs stream 100").expect(0);
    bench.run("cltape sanitize t").expect(0).prints("has dropped the start of the run");
}
