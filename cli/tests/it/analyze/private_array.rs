use std::fs;

use super::{Report, assert_says, figures};
use crate::support::{Bench, Driver, Run};

const WARNING: &str = "warning[private-array]";

#[test]
fn the_variable_is_found_however_it_is_declared() {
    let bench = Bench::on_pocl();
    for (scenario, bytes, variable) in [
        ("at-threshold", 8192, "`table`, line 3"),
        ("in-helper", 12_000, "`grid`, line 4"),
        ("linked", 16_000, "`table`, line 3"),
    ] {
        let finding = Report::on(&bench, &format!("private_memory {scenario}")).only(WARNING);
        assert_eq!(finding["bytes"], bytes, "{scenario}");
        assert_eq!(finding["kernel"], "k");
        assert_says(&finding["message"], variable);
    }
}

#[test]
fn a_failed_build_points_to_its_array() {
    let report = Report::on(&Bench::on_pocl(), "private_memory failed-build");
    let [build, array] = report.exactly(["error[failed-call]", WARNING]);
    assert_eq!(build["cause"], "private-array");
    assert_eq!(array["bytes"], 328_004);
    assert_says(&array["message"], "`table`, line 2");
}

#[test]
fn other_arrays_are_clean() {
    let bench = Bench::on_pocl();
    for scenario in ["below-threshold", "not-private", "save-binary"] {
        Report::on(&bench, &format!("private_memory {scenario}")).assert_clean();
    }
}

#[test]
fn the_drivers_figure_is_taken_where_it_means_something() {
    for (driver, standing) in [(Driver::Rusticl, "reported"), (Driver::Oclgrind, "estimated")] {
        let bench = Bench::on(&[driver]);
        let finding = Report::on(&bench, "private_memory in-helper").only(WARNING);
        assert_eq!(finding["bytes"], 12_000);
        assert_eq!(finding["figures"][0]["standing"], standing);
        bench.run("cltape analyze t").prints(r"Grid grid; // \u{1b}[2J");
    }
}

#[test]
fn a_binary_is_sized_by_its_source_or_said_not_to_be() {
    let bench = Bench::on_pocl();
    let script = "private_memory save-binary && private_memory run-binary";
    bench.command("cltape record -o both -- sh -c").arg(script).run().expect(0);
    assert_eq!(Report::of(&bench, "both").only(WARNING)["bytes"], 20_000);

    let report = Report::on(&bench, "private_memory run-binary");
    report.exactly([]);
    assert_says(
        &report.0["not_checked"],
        "the private memory of kernel `k` is not known: the trace holds no source",
    );
}

#[test]
fn without_libclang_the_kernel_is_said_not_to_be_sized() {
    let bench = Bench::on_pocl();
    bench.record("t", "private_memory at-threshold");
    fs::create_dir(bench.path("empty")).unwrap();
    let ran = bench.command("cltape analyze t").env("LIBCLANG_PATH", "empty").run().expect(0);
    ran.prints("the private memory of kernel `k` is not known: libclang is not")
        .prints("not everything could be checked");
}

/// PoCL's stack follows the limit, in KiB, that its process starts with.
fn on_stack_of(limit: u32, local_size: &str, status: i32) -> Report {
    let bench = Bench::on_pocl();
    let script = format!("ulimit -s {limit} && exec private_memory stack {local_size}");
    bench.command("cltape record -o t -- sh -c").arg(script).run().expect(status);
    Report::of(&bench, "t")
}

#[test]
fn a_group_that_overflows_the_stack_is_an_error_and_explains_the_crash() {
    for local_size in ["128", ""] {
        let report = on_stack_of(8192, local_size, 139);
        let [array, crash] = report.exactly(["error[private-array]", "error[unfinished-call]"]);
        assert_eq!(array["bytes"], 65_536);
        assert_says(&array, "a local size of at most 127");
        assert_eq!(crash["cause"], "private-array");
    }
}

#[test]
fn a_launch_that_completed_is_never_an_error() {
    for (limit, local_size) in [(8192, "127"), (65_536, "256")] {
        let finding = on_stack_of(limit, local_size, 0).only(WARNING);
        assert_eq!(figures(&finding), [Some(65_536), None]);
    }
}
