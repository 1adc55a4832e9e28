use std::fs;

use super::{Report, assert_says, faulty_with_twin};
use crate::support::Bench;

const ERROR: &str = "error[forbidden-access]";
const WARNING: &str = "warning[forbidden-access]";

const HELPERS: &str = "
#define ADD(to, term) to += term
void put(global int *to) { to[0] = 1; }
void put_if(global int *to, int wanted) { if (wanted) to[0] = 1; }
#define CLEAR_XYZ(at) ((global int4 *)at)[0].xyz = 0
//! buffer plain int 64 1
//! buffer in int 64 1 read_only
//! buffer out int 64 1 write_only
//! part half in 0 128
";

/// Launches a kernel for each body, with `memory` as `p` and the number as `n`. Each must get the
/// severity that stands beside it.
#[track_caller]
fn assert_judged(memory: &str, cases: &[(&str, i32, &str)]) -> Report {
    let mut script = HELPERS.to_owned();
    for (index, (body, n, _)) in cases.iter().enumerate() {
        script += &format!(
            "kernel void k{index}(global int *p, global int *o, int n) {{ int i = get_global_id(0); \
             {body} }}\n//! launch k{index} 1 any {memory} plain int:{n}\n"
        );
    }
    let bench = Bench::on_pocl();
    bench.record_kernels(&script);
    let report = Report::of(&bench, "t");
    let found = cases.iter().enumerate().map(|(index, &(body, n, _))| {
        let finding = report.findings().iter().find(|it| it["kernel"] == format!("k{index}"));
        (body, n, finding.map_or("", |it| it["severity"].as_str().unwrap()))
    });
    assert_eq!(found.collect::<Vec<_>>(), cases);
    report
}

#[test]
fn stores_to_read_only_memory() {
    let report = assert_judged(
        "in",
        &[
            ("p[i] = o[i] + 1;", 0, "error"),
            ("o[i] = p[i]++;", 0, "error"),
            ("put(p + 1);", 0, "error"),
            ("((global char *)p)[1] = 1;", 0, "error"),
            ("vstore4((int4)1, 0, p);", 0, "error"),
            ("atomic_inc(p);", 0, "error"),
            ("ADD(p[i], 1);", 0, "error"),
            ("if (i < n) p[i] = 1;", 9, "warning"),
            ("if (i >= n) return; p[i] = 1;", 9, "warning"),
            ("for (; i < n; i++) p[i] = 1;", 9, "warning"),
            ("o[0] = o[1] && p[0]++;", 0, "warning"),
            ("atomic_cmpxchg(p, 5, 6);", 0, "warning"),
            ("if (n) p[i] = 1;", 1, "warning"),
            ("if (n) p[i] = 1;", 0, ""),
            ("if (!n) { return; } p[i] = 1;", 0, ""),
            ("if (i < 9 && (n & 4)) p[i] = 1;", 3, ""),
            ("if (i < 9 && (n & 4)) p[i] = 1;", 5, "warning"),
            ("if (2 < n) o[i] = 1; else p[i] = 1;", 3, ""),
            ("if (2 < n) o[i] = 1; else p[i] = 1;", 2, "warning"),
            ("n += o[0]; if (n) p[i] = 1;", 0, "warning"),
            ("put_if(p, n);", 1, "warning"),
            ("put_if(p, n);", 0, ""),
            ("put_if(p, 0);", 1, ""),
            ("if (sizeof(int) == 2) p[i] = 1;", 0, ""),
            ("o[i] = p[i] + vload4(0, p).x;", 0, ""),
        ],
    );
    assert_eq!(report.0["complete"], true);
    let in_helper = report.findings().iter().find(|it| it["kernel"] == "k2").unwrap();
    assert_says(
        &in_helper["message"],
        "stores to argument 0 (`p`), a buffer with CL_MEM_READ_ONLY",
    );
    assert_eq!(in_helper["source"]["line"], 3);
}

#[test]
fn loads_from_write_only_memory() {
    assert_judged(
        "out",
        &[
            ("p[i] += o[i];", 0, "error"),
            ("p[i] = p[i] + 1;", 0, "error"),
            ("p[i]++;", 0, "error"),
            ("p[i] = 0; p[i] += o[i];", 0, "warning"),
            ("p[i] = n != 0 ? n * p[i] : 1;", 2, "warning"),
            ("p[i] = n != 0 ? n * p[i] : 1;", 0, ""),
            ("p[i] = sizeof(p[0]); put(p); vstore2((int2)1, 0, p);", 0, ""),
            ("((global int4 *)p)[0].xy = 1;", 0, ""),
            ("CLEAR_XYZ(p);", 0, ""),
        ],
    );
}

#[test]
fn a_sub_buffer_inherits_its_flags() {
    let finding = assert_judged("half", &[("p[i] = 1;", 0, "error")]).only(ERROR);
    assert_says(&finding["sites"], "creates the buffer with that flag");
    assert_judged("plain", &[("p[i] += 1;", 0, "")]).assert_clean();
}

#[test]
fn a_pointer_that_cannot_be_followed_is_named_as_unchecked() {
    let reused = "global int *q = p; int x = *q; q = o; *q = x;";
    let report = assert_judged("in", &[(reused, 0, "")]);
    assert_says(&report.0["not_checked"], "could not tell whether kernel `k0` keeps to the flags");
}

/// Two buffers take turns as the source and the target.
#[test]
fn only_the_launches_that_store_count_and_without_a_source_none_pass() {
    let bench = Bench::on_pocl();
    let script = "kernel void breed(global const int *old, global int *next) { next[0] = old[0]; }
        //! buffer a int 64 1 read_only
        //! buffer b int 64 1
        //! launch breed 1 any a b
        //! launch breed 1 any b a
        //! launch breed 1 any a b
        //! launch breed 1 any b a
    ";
    fs::write(bench.path("k.cl"), script).unwrap();
    let finding = Report::on(&bench, "run_kernels k.cl").only(ERROR);
    assert_eq!([&finding["count"], &finding["sites"][0]["launch"]], [2, 2]);
    let report = Report::of(&bench.with("LIBCLANG_PATH", "nowhere"), "t");
    report.exactly([]);
    assert_says(&report.0["not_checked"], "keeps to the flags");
}

#[test]
fn mapped_memory_and_svm() {
    let bench = Bench::on_pocl();
    for (scenario, heading, text) in [
        (
            "store-under-read-map",
            ERROR,
            "stores to argument 0 (`data`), which is mapped for reading",
        ),
        (
            "load-under-write-map",
            ERROR,
            "loads from argument 0 (`data`), which is mapped for writing",
        ),
        ("upload-under-map", ERROR, "clEnqueueWriteBuffer writes a buffer of 4 KiB that is mapped"),
        ("upload-beside-map", WARNING, "counts for the whole object"),
        ("zero-copy", WARNING, "mapped for writing"),
        ("parent-of-mapped", WARNING, "maps 2 KiB from offset 2048"),
        ("overlapping-maps", WARNING, "clEnqueueMapBuffer maps a buffer"),
        ("late-unmap", ERROR, "mapped for reading"),
        ("mapped-svm", ERROR, "clEnqueueSVMMap"),
        ("read-only-svm", ERROR, "an SVM allocation with CL_MEM_READ_ONLY"),
    ] {
        println!("{scenario}");
        assert_says(
            &faulty_with_twin(&bench, &format!("forbidden {scenario}")).only(heading),
            text,
        );
    }
}

#[test]
fn what_the_specification_allows_of_maps_is_clean() {
    let bench = Bench::on_pocl();
    let own = ["load-under-read-map", "upload-from-mapped-svm"].map(|it| format!("forbidden {it}"));
    for scenario in bench.scenarios("maps").into_iter().chain(own) {
        let expected: &[_] = if scenario == "maps kept-mapped" { &[WARNING; 2] } else { &[] };
        assert_eq!(Report::on(&bench, &scenario).headings(), expected, "{scenario}");
    }
}

#[test]
fn one_image_as_source_and_target() {
    let finding = faulty_with_twin(&Bench::on_pocl(), "forbidden same-image").only(ERROR);
    assert_says(&finding, "its read_only argument 0 (`from`) and its write_only argument 1 (`to`)");
    assert_eq!(finding["source"]["line"], 4);
}
