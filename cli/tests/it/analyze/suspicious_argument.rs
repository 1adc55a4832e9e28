use itertools::Itertools;

use super::{Report, assert_says};
use crate::support::Bench;

const HELPERS: &str = "
int mix(uint x) { return x ^ x >> 7; }
//! buffer memory float 64 1
";

/// A declaration, a body, what its launches get, and what the finding says, if there is one.
type Case<'a> = (&'a str, &'a str, &'a [&'a str], &'a str);

#[track_caller]
fn assert_judged(options: &str, cases: &[Case]) {
    let mut script = format!("//! options {options}\n{HELPERS}");
    for (index, (declaration, body, values, _)) in cases.iter().enumerate() {
        script += &format!(
            "kernel void k{index}(global float *p, {declaration}) {{ int i = get_global_id(0); \
             {body} }}\n"
        );
        script.extend(values.iter().map(|it| format!("//! launch k{index} 1 any memory {it}\n")));
    }
    let bench = Bench::on_pocl();
    bench.record_kernels(&script);
    let report = Report::of(&bench, "t");
    assert!(report.headings().iter().all(|heading| heading == "warning[suspicious-argument]"));
    assert_eq!(report.0["complete"], true);
    for (index, case @ (.., text)) in cases.iter().enumerate() {
        let finding = report.findings().iter().find(|it| it["kernel"] == format!("k{index}"));
        assert_eq!(finding.is_some(), !text.is_empty(), "{case:?}: {finding:?}");
        finding.inspect(|finding| assert_says(&finding["message"], text));
    }
}

fn bytes(bytes: &[u8]) -> String {
    format!("bytes:{:02x}", bytes.iter().format(""))
}

fn pair(low: f32, high: f32) -> String {
    bytes(&[low.to_le_bytes(), high.to_le_bytes()].concat())
}

fn double(value: f64) -> String {
    bytes(&value.to_le_bytes())
}

#[test]
fn integers_for_floats_with_and_without_argument_info() {
    for options in ["-cl-kernel-arg-info", "-w"] {
        assert_judged(
            options,
            &[
                ("float x", "p[i] *= x;", &["int:3"], "float 4e-45, whose bytes are the int 3"),
                ("float x", "p[i] = x;", &["int:0", "int:-2"], "the int -2"),
                ("double x", "p[i] *= x;", &["long:1000"], "the long 1000"),
                ("float x", "p[i] *= x;", &["float:3"], ""),
                ("float x", "p[i] *= x;", &["float:1e-40"], ""),
                ("float x", "p[i] *= x;", &["float:1e-30", "float:1e-44"], ""),
                ("float x", "p[i] = as_int(x);", &["int:3"], ""),
                ("float x", "p[i] = 1;", &["int:3"], ""),
            ],
        );
    }
}

#[test]
fn floats_for_integers() {
    assert_judged(
        "-w",
        &[
            ("int n", "if (i < n) p[i] = 1;", &["float:64"], "the float 64.0"),
            ("int n", "p[i] *= n;", &["float:2"], "the float 2.0"),
            ("long n", "p[i] *= n;", &[&double(0.25)], "the double 0.25"),
            ("int n", "if (i < n) p[i] = 1;", &["int:1073741824"], ""),
            ("int n", "if (i < n) p[i] = 1;", &["int:1000000000"], ""),
            ("uint n", "p[i] = mix(n + i);", &["float:1"], ""),
            ("uint seed", "p[i] = seed * 69069 + i;", &["float:1"], ""),
            ("int value", "((global int *)p)[i] = value;", &["float:1"], ""),
            ("int value", "p[i] *= as_float(value);", &["float:1.5"], ""),
        ],
    );
}

#[test]
fn doubles_and_pairs_of_floats() {
    let body = "p[i] = z.x + z.y;";
    assert_judged(
        "-w",
        &[
            ("float2 z", body, &[&double(1.0)], "(0.0, 1.875), whose bytes are the double 1.0"),
            ("float2 z", body, &[&double(0.1)], "the double 0.1"),
            ("double x", "p[i] *= x;", &[&pair(0.1, 0.0)], "lower half is the float 0.1"),
            ("double x", "p[i] *= x;", &[&pair(0.1, 7.0)], "lower half is the float 0.1"),
            ("float2 z", body, &[&pair(0.0, 1.0)], ""),
            ("float2 z", body, &[&pair(0.0, 2.5)], ""),
            ("double x", "p[i] *= x;", &[&double(f64::from(0.1_f32))], ""),
            ("double x", "p[i] *= x;", &[&double(1.0 / 3.0)], ""),
        ],
    );
}

/// The only work-item has the id 0, so no offset takes it outside.
#[test]
fn eight_bytes_from_a_variable_of_four() {
    let wide = |low: u64| format!("long:{}", 0x5555 << 32 | low);
    let strided = "*(global float *)((global char *)p + i * stride) += 1;";
    assert_judged(
        "-w",
        &[
            (
                "ulong stride",
                strided,
                &["long:4", &wide(4)],
                "(`stride`) of kernel `k0` is the ulong",
            ),
            ("ulong stride", strided, &[&wide(0)], "lower half is the int 0"),
            ("long n", "if (i < n) p[i] = 1;", &[&wide(64)], "lower half is the int 64"),
            ("ulong stride", strided, &["long:4"], ""),
            ("long n", "if (i < n) p[i] = 1;", &["long:5000000000"], ""),
            ("long n", "if (i < n) p[i] = 1;", &["long:4294967311"], ""),
            ("ulong both", "p[i] = (uint)both + (both >> 32);", &[&wide(4)], ""),
            ("ulong seed", "p[i] = seed + i;", &[&wide(4)], ""),
            ("ulong h", "p[(h + i) % 64] = 1;", &[&wide(4)], ""),
        ],
    );
}
