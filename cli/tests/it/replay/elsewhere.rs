//! A trace from PoCL replays on a machine that has only another driver.

use crate::support::{Bench, Driver};

fn all_match(driver: Driver<'_>, programs: &[&str], but: &[&str]) {
    let (pocl, other) = (Bench::on_pocl(), Bench::on(&[driver]));
    let scenarios = programs.iter().flat_map(|program| pocl.scenarios(program));
    for scenario in scenarios.filter(|scenario| !but.contains(&scenario.as_str())) {
        let report = other.replay(&pocl.trace_of(&scenario)).about(&scenario);
        report.matches().has("/devices/0/substituted", true);
    }
}

/// It may have no read-back that can be compared.
const UNWRITTEN: &str = "transfers unwritten";

#[test]
fn buffers_on_oclgrind() {
    all_match(Driver::Oclgrind, &["transfers", "maps", "arguments"], &[UNWRITTEN]);
}

#[test]
fn events_on_oclgrind() {
    all_match(Driver::Oclgrind, &["events"], &["events enqueue-wait-1.1"]);
}

/// Oclgrind gets the two exceptions wrong without cltape too.
#[test]
fn images_on_oclgrind() {
    all_match(Driver::Oclgrind, &["images"], &["images creators-1.1", "images host-pitches"]);
}

#[test]
fn the_padding_of_a_pixel_takes_no_room() {
    let oclgrind = Bench::on(&[Driver::Oclgrind]);
    let trace = oclgrind.unnoticed_trace_of("portability padded-pixels");
    let report = oclgrind.replay(&trace).matches_wholly().has("/checks/exact", 2);
    report.assert_export_agrees(&oclgrind, &trace);
}

#[test]
fn programs_on_oclgrind() {
    all_match(
        Driver::Oclgrind,
        &["programs"],
        &["programs includes-quoted", "programs shared-parts"],
    );
}

#[test]
fn under_the_oclgrind_command_its_findings_are_shown() {
    let bench = Bench::on_pocl();
    bench.record("faulty", "failures overrun");
    let ran = bench.run("oclgrind cltape replay faulty").expect(0).prints("Oclgrind Simulator");
    ran.prints("  the driver printed:\n  | Invalid read of size 4").prints("Kernel: stir");

    bench.record("fixed", "failures overrun fixed");
    let report = bench.run("oclgrind cltape replay fixed --format json").expect(0).json();
    assert_eq!(report.get("driver_output"), None);
}

#[test]
fn some_of_each_on_rusticl() {
    let (pocl, rusticl) = (Bench::on_pocl(), Bench::on(&[Driver::Rusticl]));
    for scenario in [
        "transfers non-blocking",
        "transfers rect-pitches",
        "maps write",
        "events unblocked-in-read",
        "images 3d",
        "programs binary-round-trip",
        "arguments locals",
    ] {
        rusticl.replay(&pocl.trace_of(scenario)).about(scenario).matches_wholly();
    }
}

#[test]
fn what_a_driver_lacks_is_adapted_and_that_is_said() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    for (scenario, adaptation) in [
        ("programs clone", "clCloneKernel became clCreateKernel"),
        ("images maps", "other pitches"),
        ("devices sub-devices", "cannot be divided"),
        ("devices vendor-flag", "the flag 0x40 was left out"),
        ("devices property-lists", "became clCreateSampler"),
    ] {
        let report = oclgrind.replay(&pocl.trace_of(scenario)).about(scenario);
        report.matches_wholly().says("/adaptations", adaptation);
    }
}

/// The loader would jump through a slot that the driver's table does not have.
#[test]
fn a_function_that_is_newer_than_the_driver_is_never_called() {
    let pocl = Bench::on_pocl();
    let report = Bench::on(&[Driver::Oclgrind]).replay(&pocl.trace_of("svm coarse"));
    report.is("incomplete").has("/problem/function", "clSVMAlloc").says("/problem", "OpenCL 2.0");
}

#[test]
fn invalid_calls_that_crash_another_driver_are_left_out() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    for scenario in ["bad_calls null-pointers", "bad_calls bad-wait-lists"] {
        let report = oclgrind.replay(&pocl.trace_of(scenario)).about(scenario);
        report.matches_wholly().says("/adaptations", "the driver crashed in call");
    }
}

#[test]
fn a_build_never_fails_of_an_option_that_cltape_added() {
    let (pocl, quirky) = (Bench::on_pocl(), Bench::on(&[Driver::Quirky]));
    let report = quirky.replay(&pocl.trace_of("unportable largest-group"));
    report.is("match").says("/adaptations", "did not ask for argument info");
}

#[test]
fn a_function_that_a_driver_has_only_in_name_is_never_called() {
    let pocl = Bench::on_pocl();
    let report = Bench::on(&[Driver::Rusticl]).replay(&pocl.trace_of("devices sub-devices"));
    report.matches_wholly().says("/adaptations", "cannot be divided");

    let oclgrind = Bench::on(&[Driver::Oclgrind]);
    let report = pocl.replay(&oclgrind.trace_of("events enqueue-wait-1.1"));
    report.matches_wholly().says("/adaptations", "became clEnqueueBarrierWithWaitList");
}
