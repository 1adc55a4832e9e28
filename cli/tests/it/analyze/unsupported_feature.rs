//! `unsupported-feature`: runs on PoCL, against cards that lack what they need.

use std::fs;

use cltape_format::api::{Arg, Function};
use cltape_format::{Data, Value};

use super::synthetic::{Card, Program};
use super::{Report, assert_says};
use crate::support::{Bench, Driver, column};

const ERROR: &str = "error[unsupported-feature]";
const WARNING: &str = "warning[unsupported-feature]";

fn against(bench: &Bench, profile: &str) -> Report {
    Report::of(bench, &format!("t --profile {profile}"))
}

/// No finding, and nothing of this rule is left unchecked.
#[track_caller]
fn assert_supported(report: &Report) {
    report.exactly([]);
    let gaps = column(&report.0["not_checked"], "rule");
    assert!(!gaps.contains(&"unsupported-feature".into()), "{report:?}");
}

fn build(bench: &Bench, source: &str, options: &str) {
    fs::write(bench.path("k.cl"), source).unwrap();
    bench.record("t", &format!("features build-file {options}"));
}

#[test]
fn double_is_named_with_its_line_unless_it_is_guarded() {
    let (bench, rusticl) = (Bench::on_pocl(), Bench::on(&[Driver::Rusticl]));
    let forms = ["clinfo", "clinfo --raw", "clinfo --json", "cltape devices --format json"];
    bench.record("t", "features doubles");
    for form in forms {
        fs::write(bench.path("card"), rusticl.run(form).expect(0).stdout).unwrap();
        assert_says(&against(&bench, "card").only(ERROR), "needs cl_khr_fp64");
    }
    let finding = against(&bench, "mali-lodx").only(ERROR);
    assert_eq!(finding["source"]["line"], 3);
    assert_says(&finding["source"]["text"], "REAL one");
    against(&bench, "rtx2080ti").assert_clean();
    rusticl.run("features doubles").expect(1);

    bench.record("t", "features doubles fixed");
    against(&bench, "mali-lodx").assert_clean();
    against(&bench, "card").assert_clean();
    rusticl.run("features doubles fixed").expect(0);
}

#[test]
fn a_program_that_asks_first_gets_a_warning() {
    let bench = Bench::on_pocl();
    bench.record("t", "features asks-for-doubles");
    assert_says(&against(&bench, "mali-lodx").only(WARNING), "asked for CL_DEVICE_EXTENSIONS");
}

#[test]
fn each_source_is_blamed_for_what_it_needs() {
    let bench = Bench::on_pocl();
    let newer = "kernel void k(global atomic_int *p) { atomic_init(p, 1); }";
    let ordered = "kernel void k(global atomic_int *p) { atomic_fetch_add(p, 1); }";
    let wide = "kernel void k(global long *p) { atom_add(p, 1L); }";
    let volume = "kernel void k(write_only image3d_t i) { write_imagef(i, (int4)0, (float4)0); }";
    let vector = "kernel void k(global float *p) { double2 d = p[1]; p[0] = d.x; }";
    let picky = "#if __OPENCL_VERSION__ < 300\n#error too old\n#endif\nkernel void k(int n) {}";
    for (source, options, lacking, able, cause) in [
        (newer, "", "h200", None, "OpenCL C 1.2, the device's default"),
        (ordered, "-cl-std=CL3.0", "h200", None, "__opencl_c_atomic_"),
        (wide, "", "m1-pro", Some("h200"), "cl_khr_int64_base_atomics"),
        (vector, "", "m1-pro", Some("kaveri"), "cl_khr_fp64"),
        (picky, "", "kaveri", Some("h200"), "a device of OpenCL 2.0"),
        (volume, "-cl-std=CL3.0", "kaveri", Some("h200"), "asks for OpenCL C 3.0"),
    ] {
        build(&bench, source, options);
        assert_says(&against(&bench, lacking).only(ERROR)["message"], cause);
        able.inspect(|able| assert_supported(&against(&bench, able)));
    }
    build(&bench, newer, "-cl-std=CL3.0");
    assert_supported(&against(&bench, "h200"));
    build(&bench, "kernel void k(global float *p) { p[0] = sqrt(p[1] * 2.0); }", "");
    assert_supported(&against(&bench, "mali-lodx"));
    build(&bench, "kernel void k(int n) {}", "-cl-std=CL2.0");
    assert_says(&against(&bench, "h200").only(WARNING), "may take it all the same");
}

#[test]
fn a_vendors_branch_that_libclang_cannot_read_is_not_blamed() {
    let bench = Bench::on_pocl();
    let source = "kernel void k(global uint *p) {\n#ifdef cl_nv_pragma_unroll\n\
                  p[0] = only_nvidia_knows(p[1]);\n#endif\n}";
    build(&bench, source, "");
    let report = against(&bench, "h200");
    report.exactly([]);
    assert_says(&report.0["not_checked"], "only_nvidia_knows");
    against(&bench, "mali-lodx").assert_clean();
}

#[test]
fn what_is_not_stated_does_not_fit() {
    let bench = Bench::on_pocl();
    let card = |name: &str| {
        let cards = against(&bench, "all").0["profiles"].take();
        cards.as_array().unwrap().iter().find(|card| card["profile"] == name).unwrap().clone()
    };
    bench.record("t", "features doubles");
    let silent = card("titan-x");
    assert!(silent["fits"].is_null());
    assert_says(&silent["verdict"], "does not say whether the device has cl_khr_fp64");
    bench.run("cltape redact t -o r").expect(0);
    assert_says(&Report::of(&bench, "r --profile mali-lodx").0["not_checked"], "redacted");

    bench.record("t", "features doubles fixed");
    assert_eq!(card("titan-x")["fits"], true);
}

#[test]
fn calls_are_held_to_the_device() {
    let bench = Bench::on_pocl();
    fs::write(bench.path("oclgrind"), Bench::on(&[Driver::Oclgrind]).run("clinfo").stdout).unwrap();
    fs::write(bench.path("rusticl"), Bench::on(&[Driver::Rusticl]).run("clinfo").stdout).unwrap();
    bench.record("t", "features out-of-order");
    assert_says(&against(&bench, "radeon-vii").only(WARNING), "may take it all the same");
    for (faulty, twin, profile, cause) in [
        ("fine-svm", "fine-svm fixed", "rtx2080ti", "needs fine-grained SVM"),
        ("fine-svm fixed", "new-function fixed", "oclgrind", "needs SVM"),
        ("new-function", "new-function fixed", "oclgrind", "needs OpenCL 2.0"),
        ("wide-image 8193", "wide-image 8192", "oclgrind", "IMAGE2D_MAX_WIDTH is 8,192"),
        ("out-of-order", "out-of-order fixed", "rusticl", "needs out-of-order queues"),
        ("command-buffer", "new-function", "h200", "needs cl_khr_command_buffer"),
    ] {
        bench.record("t", &format!("features {faulty}"));
        assert_says(&against(&bench, profile).only(ERROR)["message"], cause);
        bench.record("t", &format!("features {twin}"));
        against(&bench, profile).assert_clean();
    }
}

#[test]
fn so_are_those_that_pocl_3_cannot_make() {
    let sizes = |global| {
        let [global, local] = [global, 64].map(|size| Value::List(vec![Value::Int(size)]));
        vec![(Arg::global_work_size, global), (Arg::local_work_size, local)]
    };
    let module = |version: u32, capability: u32| {
        let words = [0x0723_0203, version, 0, 1, 0, 2 << 16 | 17, capability];
        vec![(Arg::il, Value::Data(Data::of(words.map(u32::to_le_bytes).as_flattened())))]
    };
    let report = |function, args: &[_], profile| {
        let bench = Bench::on(&[]);
        let mut program = Program::start(&bench, "t", &[Card::AMD]);
        program.call_with(function, args, Value::Null);
        program.finish();
        against(&bench, profile)
    };
    let from_il = Function::clCreateProgramWithIL;
    for (function, args, cause) in [
        (Function::clCreatePipe, Vec::new(), "pipes"),
        (Function::clEnqueueNDRangeKernel, sizes(1000), "non-uniform work-groups"),
        (Function::clGetKernelSubGroupInfo, Vec::new(), "sub-groups"),
        (from_il, module(0x1_0000, 6), "programs from SPIR-V"),
    ] {
        assert_says(&report(function, &args, "h200").only(ERROR), cause);
        assert_supported(&report(function, &args, "mali-lodx"));
    }
    assert_supported(&report(Function::clEnqueueNDRangeKernel, &sizes(1024), "h200"));
    assert_says(&report(from_il, &module(0x1_0000, 10), "mali-lodx").only(ERROR), "cl_khr_fp64");
    assert_says(&report(from_il, &module(0x1_0200, 6), "mali-lodx").only(ERROR), "SPIR-V 1.2");
    let system = [(Arg::arg_value, Value::Int(0x1000))];
    let report = report(Function::clSetKernelArgSVMPointer, &system, "radeon-vii");
    assert_says(&report.only(ERROR), "system SVM");
}
