//! A trace holds the headers that the kernel's compiler read, and no others.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::support::{Bench, Driver, Run};

fn bench_with(driver: Driver<'_>, files: &[(&str, &str)]) -> Bench {
    let bench = Bench::on(&[driver]);
    bench.compile("builder", "-lOpenCL");
    fs::create_dir(bench.path("headers")).unwrap();
    files.iter().for_each(|(name, text)| fs::write(bench.path(name), text).unwrap());
    bench
}

fn recorded(bench: &Bench, source: &str, options: &str) -> Command {
    let mut command = bench.command("cltape record -o t -- ./builder");
    command.args([source, options]);
    command
}

fn holds(bench: &Bench, path: &str, text: &str) -> bool {
    bench.run(&format!("grep -rqF {text} {path}")).status == 0
}

const SHARED: &str = r#"
#ifndef __OPENCL_VERSION__
#include "secret.h"
#endif
#if 0
#include "secret.h"
#elif defined(__cplusplus) || defined(__CUDACC__) || HOST_BUILD
#include <secret.h>
#else
#define SCALE 3 // KERNEL-SIDE
#endif
// #include "secret.h"
/*
#include "secret.h"
*/
"#;

#[test]
fn what_only_the_host_includes_is_in_no_trace_report_or_export() {
    let files = [("headers/shared.h", SHARED), ("headers/secret.h", "// HOST-ONLY")];
    let source = "#include \"shared.h\"\nkernel void k(global int *out) { *out = SCALE; }";
    let bench = bench_with(Driver::Pocl, &files);
    let mut by_hand = bench.command("./builder");
    by_hand.args([source, "-I headers"]).env("LD_PRELOAD", bench.shim()).env("CLTAPE_OUTPUT", "t");
    let mut without_libclang = recorded(&bench, source, "-I headers");
    without_libclang.env("LIBCLANG_PATH", bench.path("headers"));
    for mut command in [recorded(&bench, source, "-I headers"), without_libclang, by_hand] {
        bench.run("rm -rf t repro").expect(0);
        command.run().expect(0);
        bench.run("cltape analyze t --report t.html").expect(0);
        bench.run("cltape export t -o repro").expect(0);
        for path in ["t", "t.html", "repro"] {
            assert!(
                holds(&bench, path, "KERNEL-SIDE") && !holds(&bench, path, "HOST-ONLY"),
                "{path}"
            );
        }
    }
    fs::remove_dir_all(bench.path("headers")).unwrap();
    Bench::on(&[Driver::Oclgrind]).replay(&bench.path("t")).is("match");
}

const MACROS: &str = "__OPENCL_VERSION__ __OPENCL_C_VERSION__ __OPENCL__ CL_VERSION_1_2 \
    __ENDIAN_LITTLE__ __IMAGE_SUPPORT__ __FAST_RELAXED_MATH__ __clang__ __GNUC__ __STDC__ \
    __cplusplus __CUDACC__ _WIN32 __APPLE__ __linux__ __x86_64__ __SSE2__ __LP64__ __SPIR__ \
    __SPIR64__ __NV_CL_C_VERSION __AMDGCN__ POCL_DEVICE_ADDRESS_BITS cl_khr_fp64 cl_khr_fp16 \
    cl_khr_int64_base_atomics cl_khr_subgroups __opencl_c_images __opencl_c_fp64 __opencl_c_pipes \
    NULL M_PI_F FLT_MAX CLK_LOCAL_MEM_FENCE NDEBUG GIVEN __has_include";

const CONDITIONS: [&str; 20] = [
    "__OPENCL_VERSION__ >= 200",
    "__OPENCL_C_VERSION__ >= CL_VERSION_2_0",
    "GIVEN == 1 && WIDTH * 2 == 0x10 && !UNKNOWN",
    "TWICE(WIDTH + 1) == 18",
    "TWICE(TWICE(1)) == 3",
    "JOIN(WID, TH) == 8",
    "JOIN(1, 0) == 012",
    "JOIN(, 1) + JOIN(1, ) == 2",
    "COUNT(a, b, (c, d)) == 3",
    "SELF == 1",
    "TWICE",
    "-1 < 0u",
    "-1 < 0 ? 7 / 2 % 2 : 0",
    "(1 << 4 | 3 ^ 1 & 5) == 18 && ~0 >> 1 == -1",
    "0 && 1 / 0",
    "'a' == 97 && true",
    "defined GONE || !defined(WIDTH)",
    "__has_include(\"absent.h\")",
    "INT_MAX == 2147483647L",
    "1 /* 0 */ \\\n - 1",
];

const DEFINITIONS: &str = "#define TWICE(x) ((x) * 2)\n#define JOIN(a, b) a ## b\n\
    #define FOURTH(a, b, c, d, ...) d\n#define COUNT(...) FOURTH(__VA_ARGS__, 3, 2, 1)\n\
    #define SELF SELF + 1\n#define GONE\n#undef GONE\n";

/// Each header defines a kernel of its own name, so the driver tells which it has read.
pub fn agrees_with_the_compiler_of(driver: Driver<'_>) {
    let bench = bench_with(driver, &[]);
    let header = |path: &str, name: &str| {
        fs::write(bench.path(path), format!("kernel void read_{name}_(int x) {{}}")).unwrap();
        format!("#include \"{path}\"")
    };
    let tests = MACROS.split_whitespace().map(|name| format!("defined {name}"));
    let mut source = DEFINITIONS.to_owned();
    for (index, condition) in tests.chain(CONDITIONS.map(String::from)).enumerate() {
        let [yes, no] = ["yes", "no"]
            .map(|answer| header(&format!("{answer}{index}.h"), &format!("{answer}{index}")));
        source += &format!("#if {condition}\n{yes}\n#else\n{no}\n#endif\n");
    }
    for name in ["quoted", "angled"] {
        header(&format!("{name}.h"), &format!("{name}_here"));
        header(&format!("headers/{name}.h"), &format!("{name}_there"));
    }
    source += "#include \"quoted.h\"\n#include <angled.h>\n";

    for more in ["", "-cl-std=CL1.2 -cl-fast-relaxed-math"] {
        let options = format!("-I headers -DGIVEN -D WIDTH=8 {more}");
        let ran = recorded(&bench, &source, &options).run().expect(0);
        let read: BTreeSet<_> = ran.stdout.trim().split(';').map(String::from).collect();
        let files = bench.dump("t", "headers")[0]["files"].take();
        let kernel_in = |file: &serde_json::Value| {
            let text = fs::read_to_string(bench.path(file["path"].as_str().unwrap())).unwrap();
            text.split([' ', '(']).nth(2).unwrap().to_owned()
        };
        let held: BTreeSet<_> = files.as_array().unwrap().iter().map(kernel_in).collect();
        assert_eq!(Vec::from_iter(held.symmetric_difference(&read)), [""; 0], "{options}");
    }
}

#[test]
fn the_headers_are_those_that_each_driver_reads() {
    for driver in [Driver::Pocl, Driver::Oclgrind, Driver::Rusticl] {
        agrees_with_the_compiler_of(driver);
    }
}

#[test]
fn another_device_gets_a_header_that_was_read_and_is_told_of_one_that_was_not() {
    let files = [("a.h", "kernel void k(int x) {}"), ("b.h", "kernel void k(int x) {}")];
    let (bench, oclgrind) = (bench_with(Driver::Pocl, &files), Bench::on(&[Driver::Oclgrind]));
    let replay_with = |other: &str| {
        let source =
            format!("#ifdef __SPIR__\n#include \"{other}\"\n#else\n#include \"a.h\"\n#endif");
        recorded(&bench, &source, "").run().expect(0);
        bench.replay(&bench.path("t")).is("match");
        oclgrind.replay(&bench.path("t"))
    };
    replay_with("a.h").is("match");
    replay_with("b.h").is("incomplete").says("/problem/message", "a header that the trace lacks");
}
