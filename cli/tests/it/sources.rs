//! `cltape sources`, and `--sources`.

use std::fs;

use crate::round_trip::Report;
use crate::support::{Bench, Run};

const BUGGY: &str = "#include \"limits_of.h\"
kernel void clear(global int *out) { out[get_global_id(0)] = 0; }
kernel void shift(global const int *in, global int *out, int n) {
    int i = get_global_id(0);
    if (i < n - LAST) out[i] = in[i] * FACTOR;
}
//! options -DFACTOR=3 -I .
//! buffer in int 64 ramp
//! buffer out int 64 fresh
//! launch clear 64 any out
//! launch shift 64 any in out int:64
//! read out
";
const SOURCE: &str = "fix/clear+shift.cl";

fn recorded(script: &str) -> Bench {
    let bench = Bench::on_pocl();
    fs::write(bench.path("limits_of.h"), "#define LAST 1\n").unwrap();
    bench.record_kernels(script);
    bench.run("cltape sources t -o fix").expect(0);
    bench
}

#[track_caller]
fn edit(bench: &Bench, file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(bench.path(file)).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(bench.path(file), text.replace(old, new)).unwrap();
}

fn last_result(bench: &Bench, words: &str) -> i32 {
    let bytes = bench.shown_bytes(&format!("{words} --arg out --elements 63"));
    i32::from_le_bytes(bytes.try_into().unwrap())
}

#[test]
fn a_source_a_header_and_the_options_can_each_be_edited() {
    let bench = recorded(BUGGY);
    assert_eq!(fs::read_to_string(bench.path(SOURCE)).unwrap(), BUGGY);
    let result = || last_result(&bench, "t --launch 2 --sources fix");
    assert_eq!(result(), 0);
    edit(&bench, "fix/include/limits_of.h", "1", "0");
    assert_eq!(result(), 63 * 3);
    edit(&bench, "fix/clear+shift.options", "=3", "=5");
    assert_eq!(result(), 63 * 5);
    fs::write(bench.path("fix/more.h"), "#define MORE 7\n").unwrap();
    edit(&bench, SOURCE, "#include", "// The directive moves.\n#include \"more.h\"\n#include");
    edit(&bench, SOURCE, "* FACTOR", "* FACTOR + MORE");
    assert_eq!(result(), 63 * 5 + 7);
    let replay = bench.run("cltape replay t --sources fix").expect(1);
    replay.remarks("3 files changed: clear+shift.cl, clear+shift.options, include/limits_of.h");
}

#[test]
fn diff_names_the_first_launch_that_an_edit_changes() {
    let bench = recorded(BUGGY);
    let diff = || bench.run("cltape diff t --sources fix");
    diff().expect(0).remarks("no file in fix differs");
    edit(&bench, SOURCE, "in[i] * FACTOR", "FACTOR * in[i]");
    diff().expect(0).prints("match: the edited sources change no launch's results");
    edit(&bench, SOURCE, "n - LAST", "n");
    diff().expect(1).prints("[63] is 0 before, 189 after");
    (Report::of(bench.run("cltape diff t --sources fix --format json")).is("mismatch"))
        .has("/problem/launch_number", 2)
        .has("/problem/difference/argument", "out")
        .has("/problem/difference/elements", 1);
}

#[test]
fn diff_tells_what_was_printed_before_and_after_an_edit() {
    let bench = recorded(
        r#"kernel void k(global int *out) { printf("old\n"); out[0] = 1; }
        //! buffer out int 64 0
        //! launch k 1 any out
        //! read out"#,
    );
    edit(&bench, "fix/k.cl", "old", "new");
    bench.run("cltape diff t --sources fix").expect(1).prints("before `old`, after `new`");
}

#[test]
fn a_program_from_a_binary_and_a_linked_one_are_edited_too() {
    let bench = recorded(&format!("//! binary\n{BUGGY}"));
    edit(&bench, SOURCE, "n - LAST", "n");
    assert_eq!(last_result(&bench, "t --launch 2 --sources fix"), 189);

    let linked = Bench::on_pocl();
    fs::write(linked.path("part.cl"), "int value(void) { return 4; }").unwrap();
    linked.record_kernels(
        "int value(void);
        kernel void k(global int *out) { out[63] = value(); }
        //! link part.cl
        //! buffer out int 64 0
        //! launch k 1 any out",
    );
    linked.run("cltape sources t -o fix").expect(0).prints("fix/k.cl: k");
    edit(&linked, "fix/program.cl", "4", "9");
    assert_eq!(last_result(&linked, "t --launch 1 --sources fix"), 9);
}

#[test]
fn one_folder_serves_a_cut_too_and_goes_into_a_cut_and_an_export() {
    let bench = recorded(BUGGY);
    edit(&bench, SOURCE, "n - LAST", "n");
    bench.run("cltape cut t --launches 2 -o cut").expect(0);
    assert_eq!(last_result(&bench, "cut --launch 1 --sources fix"), 189);
    bench
        .command("cltape cut t --launches 2 -o fixed --sources")
        .arg(bench.path("fix"))
        .run()
        .expect(0);
    assert_eq!(last_result(&bench, "fixed --launch 1"), 189);
    bench.replay(&bench.path("fixed")).matches_wholly();
    bench.run("cltape sources fixed -o again").expect(0);
    assert_eq!(
        fs::read(bench.path("again/shift.cl")).unwrap(),
        fs::read(bench.path(SOURCE)).unwrap()
    );

    bench.run("cltape export t --sources fix --good pocl -o repro").expect(0);
    bench.command("make -s -C repro").env_remove("MAKEFLAGS").run().expect(0);
    bench.repro(&bench.path("repro"), "").expect(0);
    bench.run("grep -rq LAST) repro").expect(1);
    bench.command("grep -rqF").arg(bench.path("fix")).args(["repro", "fixed"]).run().expect(1);
}

#[test]
fn a_compile_error_points_into_the_edited_file() {
    let bench = recorded(BUGGY);
    edit(&bench, SOURCE, "in[i] *", "inn[i] *");
    bench.run("cltape replay t --sources fix").expect(1).prints(&format!("{SOURCE}:5:32"));
    bench
        .run("cltape show t --launch 2 --sources fix")
        .expect(2)
        .remarks(&format!("{SOURCE}:5:32"));
}

#[test]
fn a_changed_signature_is_refused() {
    for (old, new, message) in [
        ("int n)", "int n, int m)", "kernel `shift` has 4 parameters, and had 3"),
        ("int n)", "float n)", "takes `n` as `float`"),
        ("const int *in", "const float *in", "takes `in` as"),
        ("void shift", "void moved", "kernel `shift` is gone"),
    ] {
        let bench = recorded(BUGGY);
        edit(&bench, SOURCE, old, new);
        bench.run("cltape replay t --sources fix").refuses(message);
    }
    let bench = recorded(BUGGY);
    edit(
        &bench,
        SOURCE,
        "int *in, global int *out, int n",
        "int *restrict in, global int *out, const int n",
    );
    bench.run("cltape replay t --sources fix").expect(0);
}

#[test]
fn a_folder_that_fits_no_program_is_refused() {
    let bench = recorded(BUGGY);
    fs::create_dir(bench.path("own")).unwrap();
    bench.run("cltape replay t --sources own").refuses("fits no program of this trace");
    bench.run("cltape replay t --sources absent").refuses("absent");
    bench.record("other", "drift rounding");
    bench.run("cltape replay other --sources fix").refuses("fits no program of this trace");
    // A file of the right name is enough.
    fs::write(bench.path("own/clear+shift.cl"), BUGGY.replace("n - LAST", "n")).unwrap();
    fs::write(bench.path("own/typo.cl"), "").unwrap();
    bench.run("cltape diff t --sources own").expect(1).remarks("no program has that name: typo.cl");
    edit(&bench, "fix/cltape-sources.json", "include/limits_of.h", "../limits_of.h");
    bench.run("cltape replay t --sources fix").refuses("outside its folder");
}

#[test]
fn files_as_editors_save_them_mean_the_same() {
    let saved = |text: &str| {
        let windows = text.replace('\n', "\r\n");
        let wide =
            "\u{feff}".encode_utf16().chain(windows.encode_utf16()).flat_map(u16::to_le_bytes);
        [wide.collect(), format!("\u{feff}{windows}\r\n").into_bytes(), text.trim_end().into()]
    };
    let bench = recorded(BUGGY);
    let fixed = saved(&BUGGY.replace("n - LAST", "n"));
    for ((same, fixed), options) in
        saved(BUGGY).into_iter().zip(fixed).zip(saved("-DFACTOR=3 -I .\n"))
    {
        fs::write(bench.path("fix/clear+shift.options"), options).unwrap();
        fs::write(bench.path(SOURCE), same).unwrap();
        bench.run("cltape show t --sources fix").expect(0).remarks("no file in fix differs");
        fs::write(bench.path(SOURCE), fixed).unwrap();
        assert_eq!(last_result(&bench, "t --launch 2 --sources fix"), 189);
    }
}

#[test]
fn changed_kernels_are_timed_before_and_after() {
    let bench = recorded(BUGGY);
    edit(&bench, SOURCE, "in[i] * FACTOR", "FACTOR * in[i]");
    let report = bench.replay_with("--sources fix --timing --repeat 3", &bench.path("t"));
    let report = report.matches_wholly().has("/tuning/passes", 3);
    let kernels = report.json["tuning"]["kernels"].as_array().unwrap();
    assert_eq!(kernels.len(), 2);
    for spread in kernels.iter().flat_map(|kernel| [&kernel["before"], &kernel["after"]]) {
        let times = ["least", "median", "most"].map(|key| spread[key].as_u64().unwrap());
        assert!(times[0] > 0 && times.is_sorted(), "{spread}");
    }
}

#[test]
fn a_write_that_the_program_had_ruled_out_is_shown_cut_and_compared() {
    for (qualifier, flag) in [("const", ""), ("", "read_only")] {
        let bench = Bench::on_pocl();
        bench.record_kernels(&format!(
            "kernel void sly(global {qualifier} int *out) {{ ((global int *)out)[get_global_id(0)] += 5; }}
            //! buffer out int 64 0 {flag}
            //! launch sly 64 any out
            //! launch sly 64 any out"
        ));
        assert_eq!(last_result(&bench, "t --launch 1"), 5);
        bench.run("cltape cut t --launches 2 -o cut").expect(0);
        assert_eq!(last_result(&bench, "cut --launch 1"), 10);
        bench.run("cltape sources t -o fix").expect(0);
        edit(&bench, "fix/sly.cl", "= 5", "= 6");
        bench.run("cltape diff t --sources fix").expect(1).prints("mismatch");
    }
}
