//! `use-after-release` and `context-mismatch`.

use serde_json::json;

use super::{Report, assert_says, faulty_with_twin, snapshot};
use crate::support::{Bench, column};

const STALE: &str = "error[use-after-release]";
const FOREIGN: &str = "error[context-mismatch]";

#[test]
fn a_stale_handle_is_found_in_any_position() {
    let bench = Bench::on_pocl();
    for (scenario, message, count) in [
        ("buffer", "a buffer is used after its release", 3),
        ("event", "an event is used after its release", 1),
        ("queue", "a queue is used after its release", 1),
        ("twice", "a buffer is released once too often", 1),
        ("argument-without-info", "of kernel `stir` is a buffer that has been released", 1),
        ("argument", "argument 0 (`data`) of kernel `stir`", 1),
    ] {
        let finding = faulty_with_twin(&bench, &format!("misuse released-{scenario}")).only(STALE);
        assert_says(&finding["message"], message);
        assert_eq!(finding["count"], count, "{scenario}");
    }
    insta::assert_snapshot!(snapshot(&bench));
}

#[test]
fn shared_memory_is_freed_only_once() {
    let bench = Bench::on_pocl();
    Report::on(&bench, "misuse freed-twice fixed").assert_clean();
    // The driver may or may not survive.
    bench.run("cltape record -o t -- misuse freed-twice");
    assert_says(&Report::of(&bench, "t").findings()[0], "one SVM allocation is freed twice");
}

#[test]
fn a_later_death_points_to_the_stale_handle() {
    let report = Report::ending_with(&Bench::on_pocl(), "-- misuse dies-later", 134);
    let [_, death] = report.exactly([STALE, "error[unfinished-call]"]);
    assert_eq!(death["cause"], "use-after-release");
}

#[test]
fn a_kernel_of_a_released_context_is_not_for_a_new_one() {
    let bench = Bench::on_pocl();
    let report = faulty_with_twin(&bench, "misuse cached-kernel");
    let [_, launch] = report.exactly([FOREIGN, FOREIGN]);
    assert_says(&launch["message"], "kernel `stir` of a released context is used with a queue");
    assert_eq!(launch["sites"][0]["error"], -34);
    insta::assert_snapshot!(snapshot(&bench));
}

#[test]
fn a_foreign_object_is_found_whether_or_not_the_driver_objects() {
    let bench = Bench::on_pocl();
    let mut errors = Vec::new();
    for (scenario, message) in [
        ("buffer", "a buffer of one context is used with a queue of another"),
        ("event", "an event of one context"),
        ("argument", "as argument 0 (`data`) of kernel `stir`"),
    ] {
        let finding = faulty_with_twin(&bench, &format!("misuse foreign-{scenario}")).only(FOREIGN);
        assert_says(&finding["message"], message);
        errors.push(column(&finding["sites"], "error").remove(0));
    }
    assert!(errors.contains(&json!(-34)) && errors.contains(&json!(null)), "{errors:?}");
}

#[test]
fn lookalikes_are_clean() {
    let bench = Bench::on_pocl();
    for scenario in
        ["living-parents", "reused-addresses", "numbers-like-handles", "inherited-objects"]
    {
        Report::on(&bench, &format!("misuse {scenario}")).assert_clean();
    }
}
