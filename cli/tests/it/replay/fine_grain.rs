//! Fine-grained SVM on a device with only coarse-grained.

use crate::round_trip::{Report, UNSUPPORTED};
use crate::support::{Bench, Driver, Run};

const ADAPTED: &str = "became coarse-grained";

#[test]
fn it_is_mapped_where_the_host_uses_it() {
    let (pocl, coarse) = (Bench::on_pocl(), Bench::on(&[Driver::Coarse]));
    coarse.run("svm coarse").expect(0);
    coarse.run("svm fine").expect(UNSUPPORTED);
    for scenario in [
        "svm fine",
        "svm fine-list",
        "svm enqueue-free",
        "portability fine-transfers",
        "portability fine-mapped",
    ] {
        let trace = pocl.trace_of(scenario);
        let own = pocl.replay(&trace).about(scenario).matches();
        assert!(!own.json["adaptations"].to_string().contains(ADAPTED));
        let report = coarse.replay(&trace).about(scenario).matches().says("/adaptations", ADAPTED);
        let report = report.has("/checks", own.json["checks"].clone());
        report.has("/obstacles", Vec::<u8>::new()).assert_export_agrees(&coarse, &trace);
    }
}

#[test]
fn a_wrong_result_in_it_still_shows() {
    let (pocl, dead) = (Bench::on_pocl(), Bench::on(&[Driver::Coarse]).with_dead_device());
    let trace = pocl.trace_of("svm fine");
    assert!(dead.replay(&trace).json["checks"]["different"] != 0);
    dead.repro(&pocl.export(&trace), "").expect(1);
}

#[test]
fn what_a_map_cannot_stand_in_for_is_refused_by_name() {
    let (pocl, coarse) = (Bench::on_pocl(), Bench::on(&[Driver::Coarse]));
    for (scenario, reason) in [("fine-shared", "running kernel"), ("fine-gated", "user event")] {
        let trace = pocl.trace_of(&format!("portability {scenario}"));
        coarse.replay(&trace).is("incomplete").says("/problem/message", reason);
        coarse.repro(&pocl.export(&trace), "").expect(2).remarks(reason);
    }
    pocl.replay(&pocl.trace_of("portability fine-gated")).matches();
}

#[test]
fn diff_show_and_cut_map_it_too() {
    let (pocl, coarse) = (Bench::on_pocl(), Bench::on(&[Driver::Coarse]));
    let trace = pocl.trace_of("svm fine");
    let shown = format!("{} --launch 3 --arg data", trace.display());
    assert_eq!(coarse.shown_bytes(&shown), pocl.shown_bytes(&shown));
    coarse.command("cltape cut --launches 2..3 -o part").arg(&trace).run().expect(0);
    pocl.replay(&coarse.path("part")).matches();
    let mut diff = coarse.command("cltape diff --format json --device pocl --device pocl");
    Report::of(diff.arg(&trace).run()).is("match").says("/adaptations", ADAPTED);
}
