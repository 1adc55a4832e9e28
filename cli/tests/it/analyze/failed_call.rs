use serde_json::json;

use super::synthetic::{Card, Program};
use super::{MIB, Report, assert_says, faulty_with_twin, small_pocl, snapshot};
use crate::support::{Bench, column};

const ERROR: &str = "error[failed-call]";
const NOTE: &str = "note[failed-call]";

#[test]
fn a_program_that_is_built_for_another_device_is_named() {
    let bench = Bench::on_pocl().with("POCL_DEVICES", "pthread pthread");
    Report::on(&bench, "failures other-device fixed").assert_clean();
    let report = Report::ending_with(&bench, "-- failures other-device", 134);
    let [finding, death] = report.exactly([ERROR, "error[unfinished-call]"]);
    assert_eq!(death["cause"], "failed-call");
    assert_says(&finding["message"], "built only for device 0, and is launched on device 1");
    assert_eq!(finding["sites"][1]["function"], "clBuildProgram");
}

#[test]
fn a_function_without_an_error_code_is_given_none() {
    let bench = Bench::on_pocl();
    let finding = Report::ending_with(&bench, "-- limits svm 0", 1).only(ERROR);
    assert_eq!(finding["message"], "clSVMAlloc returns null: the size is zero");
    bench.run("cltape analyze t").prints("fails, and returns null");
}

#[test]
fn the_cause_is_given_where_the_trace_shows_it() {
    let bench = Bench::on_pocl();
    for (scenario, cause, count) in [
        ("unset-argument", "argument 1 (`salt`) of kernel `stir` is not set", 5),
        ("unset-argument-without-info", "argument 1 (`salt`) of kernel `stir` is not set", 5),
        (
            "required-size",
            "`reqd_work_group_size` of 64 × 1 × 1, and is launched with local size 32",
            1,
        ),
        ("uneven-groups", "local size 64 does not divide global size 1,000", 1),
        ("kernel-name", "no kernel `shake`, only `stir`", 1),
        ("past-the-end", "4,096 bytes at offset 1,024 ends 1,024 bytes past a buffer of 4,096", 1),
        ("host-access", "may not write memory with CL_MEM_HOST_READ_ONLY", 1),
        ("wait-list", "an element of `event_wait_list` is null", 1),
        ("host-pointer", "a host pointer is given without", 1),
        (
            "argument-size-without-info",
            "(`salt`) of kernel `stir` is given 8 bytes, where `uint`",
            1,
        ),
        ("argument-size", "is given 8 bytes, where `uint` takes 4", 1),
    ] {
        let finding = faulty_with_twin(&bench, &format!("failures {scenario}")).only(ERROR);
        assert_says(&finding["message"], cause);
        assert_eq!(finding["count"], count, "{scenario}");
    }
    insta::assert_snapshot!(snapshot(&bench));
}

#[test]
fn all_that_follows_from_a_failed_build_is_one_finding() {
    let finding = faulty_with_twin(&Bench::on_pocl(), "failures ignored-build").only(ERROR);
    assert_says(&finding["notes"], "undeclared identifier 'SIDE'");
    assert_eq!(column(&finding["sites"], "error"), [-11, -45, -48, -48].map(|code| json!(code)));
}

#[test]
fn a_crash_on_the_missing_result_points_to_the_failure_and_comes_after_it() {
    let bench = Bench::on_pocl();
    Report::on(&bench, "failures null-kernel fixed").assert_clean();
    let report = Report::ending_with(&bench, "-- failures null-kernel", 139);
    let [finding, death] = report.exactly([ERROR, "error[unfinished-call]"]);
    assert_says(&finding["message"], "the program does not build");
    assert_says(&finding["sites"], "is given the null handle, and never returns");
    assert_eq!(death["cause"], "failed-call");
}

#[test]
fn a_device_that_lacks_one_format_is_not_said_to_lack_images() {
    let finding = Report::on(&Bench::on_pocl(), "failures image-format").only(NOTE);
    assert_says(&finding["message"], "has such images (CL_RGB, CL_UNORM_SHORT_565)");
}

#[test]
fn an_empty_read_that_succeeds_gets_a_note() {
    let finding = faulty_with_twin(&Bench::on_pocl(), "failures empty-read").only(NOTE);
    assert_says(&finding["message"], "has a size of zero, which some drivers refuse");
}

#[test]
fn a_program_that_recovers_gets_no_error() {
    let bench = Bench::on_pocl();
    for scenario in ["build-fallback", "stale-binary", "image-format"] {
        Report::on(&bench, &format!("failures {scenario}")).only(NOTE);
    }
    let mut program = Program::start(&bench, "retry", &[Card::AMD]);
    program.buffer(512 * MIB, 0, -4);
    program.buffer(256 * MIB, 0, 0);
    program.finish();
    assert_says(&Report::of(&bench, "retry").only(NOTE), "then succeeds");
}

#[test]
fn routine_probes_show_only_where_the_program_gives_up() {
    let bench = Bench::on_pocl();
    Report::on(&bench, "failures probes").assert_clean();
    let finding = Report::ending_with(&bench, "-- failures gives-up", 1).only(NOTE);
    assert_says(&finding["message"], "CL_DEVICE_TYPE_ACCELERATOR");
}

#[test]
fn allowing_a_rule_allows_the_failures_that_it_explains() {
    let bench = small_pocl();
    bench.record("t", "capacity large-ignored");
    Report::of(&bench, "t --allow allocation-too-large").assert_clean();
}
