//! Sources, headers and binaries that are gone by the time of the replay.

use crate::support::{Bench, Driver};

const CACHING: &str = "programs binary-cache cache.bin";

#[test]
fn included_files_are_bundled() {
    let pocl = Bench::on_pocl();
    let trace = pocl.trace_of("programs includes headers");
    assert!(!pocl.path("headers").exists());
    for driver in [Driver::Pocl, Driver::Oclgrind] {
        Bench::on(&[driver]).replay(&trace).matches_wholly();
    }
}

#[test]
fn a_binary_is_rebuilt_elsewhere_from_the_source_that_any_process_showed() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    let mut twice = pocl.command("sh -c");
    let (two_processes, ran) = pocl.trace_with("", twice.arg(format!("{CACHING} && {CACHING}")), 0);
    ran.prints("built from the binary");
    for trace in [pocl.trace_of("programs binary-round-trip"), two_processes] {
        oclgrind.replay(&trace).matches_wholly().says("/adaptations", "source");
    }
}

#[test]
fn a_binary_without_its_source_replays_only_on_its_own_device() {
    let pocl = Bench::on_pocl();
    pocl.run(CACHING).expect(0);
    let trace = pocl.trace_of(CACHING);
    pocl.replay(&trace).matches_wholly();
    (Bench::on(&[Driver::Oclgrind]).replay(&trace).is("incomplete"))
        .has("/problem/function", "clCreateProgramWithBinary")
        .says("/problem/message", "--force-source");
}

#[test]
fn force_source_makes_the_programs_cache_miss() {
    let pocl = Bench::on_pocl();
    pocl.run(CACHING).expect(0);
    let (trace, ran) = pocl.trace_with("--force-source", &pocl.command(CACHING), 0);
    ran.prints("built from source");
    Bench::on(&[Driver::Oclgrind]).replay(&trace).matches_wholly();
}

#[test]
fn force_source_spares_a_binary_that_the_program_has_just_made() {
    let pocl = Bench::on_pocl();
    pocl.trace_with("--force-source", &pocl.command("programs binary-round-trip"), 0);
}
