//! Results that a program reads straight from a `host_ptr`, or from a map that stays open.

use crate::support::{Bench, Driver, Run};

/// The scenarios in which every result is compared.
const WHOLE: [&str; 10] = [
    "host-ptr",
    "open-map",
    "open-window",
    "halves",
    "copied",
    "released",
    "untouched",
    "floats",
    "image",
    "mapped-image",
];

#[test]
fn they_match_on_every_device() {
    let pocl = Bench::on_pocl();
    let others = [Driver::Oclgrind, Driver::Rusticl, Driver::Discrete].map(|it| Bench::on(&[it]));
    for scenario in WHOLE {
        let trace = pocl.unnoticed_trace_of(&format!("zero_copy {scenario}"));
        pocl.replay(&trace).about(scenario).matches_wholly();
        for other in &others {
            other.replay(&trace).about(scenario).is("match").has("/checks/skipped", 0);
        }
    }
}

#[test]
fn a_wrong_one_is_a_mismatch_that_names_its_kernel() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    for scenario in WHOLE {
        let report = oclgrind.replay(&pocl.trace_of(&format!("zero_copy {scenario} faulty")));
        let kernel = match scenario {
            "untouched" => "alarm",
            "floats" => "third",
            "image" | "mapped-image" => "paint",
            _ => "stir",
        };
        report.about(scenario).is("mismatch").has("/problem/kernel", kernel);
    }
}

#[test]
fn the_exported_program_compares_them_too() {
    let [pocl, oclgrind, discrete] =
        [Driver::Pocl, Driver::Oclgrind, Driver::Discrete].map(|it| Bench::on(&[it]));
    for scenario in WHOLE {
        let folder = pocl.export(&pocl.trace_of(&format!("zero_copy {scenario} faulty")));
        pocl.repro(&folder, "").expect(0);
        discrete.repro(&folder, "").expect(0);
        oclgrind.repro(&folder, "").expect(1).prints("FAILED");
    }
}

/// What lies in the host's memory there is no result, whatever the device says of itself.
#[test]
fn a_device_that_works_in_copies_records_no_false_result() {
    let discrete = Bench::on(&[Driver::Discrete]);
    let claiming = Bench::on(&[Driver::Discrete]).with("CLAIMS_UNIFIED", "1");
    let pocl = Bench::on_pocl();
    for recorder in [discrete, claiming] {
        for scenario in ["open-window", "copied", "floats", "image"] {
            let trace = recorder.trace_of(&format!("zero_copy {scenario}"));
            for player in [&recorder, &pocl] {
                let report = player.replay(&trace).about(scenario).is("match");
                assert!(report.json["checks"]["skipped"].as_u64() > Some(0), "{scenario}");
            }
        }
    }
}

#[test]
fn those_that_the_trace_lacks_are_skipped() {
    let bench = Bench::on_pocl();
    for (scenario, skipped) in [("host-ptr", 3), ("open-map", 4), ("halves", 6)] {
        let program = bench.command(&format!("zero_copy {scenario}"));
        let (trace, _) = bench.trace_with("--no-data", &program, 0);
        bench.replay(&trace).about(scenario).is("match").has("/checks/skipped", skipped);
    }
}

#[test]
fn of_a_long_run_some_are_skipped_but_not_the_last() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    for scenario in ["long-run", "long-run-to-exit"] {
        let trace = pocl.trace_of(&format!("zero_copy {scenario} faulty"));
        pocl.replay(&trace).matches().has("/checks/exact", 129).has("/checks/skipped", 71);
        oclgrind.replay(&trace).about(scenario).is("mismatch").has("/checks/different", 1);
    }
}

#[test]
fn what_the_host_or_a_read_writes_meanwhile_is_no_result() {
    let (pocl, discrete) = (Bench::on_pocl(), Bench::on(&[Driver::Discrete]));
    for scenario in ["filled-meanwhile", "read-over"] {
        let trace = pocl.trace_of(&format!("zero_copy {scenario}"));
        pocl.replay(&trace).about(scenario).matches();
        discrete.replay(&trace).about(scenario).matches();
    }
}

#[test]
fn a_reduced_trace_still_shows_the_difference() {
    let (pocl, oclgrind) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind]));
    let trace = pocl.trace_of("zero_copy host-ptr faulty");
    oclgrind.command("cltape reduce -o small.cltape").arg(trace).run().expect(0);
    let small = oclgrind.path("small.cltape");
    oclgrind.replay(&small).is("mismatch");
    pocl.replay(&small).matches();
}
