//! What the rules make of sampled memory. No card here can be sampled, so the traces are by hand.

use super::synthetic::{Card, Program};
use super::{MIB, Report, assert_says};
use crate::support::Bench;

const OWN: u64 = 0;
const OTHER: u64 = 1;

fn report(script: impl FnOnce(&mut Program)) -> Report {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
    script(&mut program);
    program.finish();
    Report::of(&bench, "t")
}

fn launch_on(program: &mut Program, size: u64, status: i32) {
    let (kernel, buffer) = (program.kernel("k", 0), program.buffer(size, 0, 0));
    program.launch(kernel, &[buffer], status);
}

#[test]
fn what_other_programs_hold_counts() {
    let beside = |used, status| {
        report(|program| {
            program.sample(OWN, false, used);
            launch_on(program, 1000 * MIB, status);
        })
    };
    let finding = beside(3500 * MIB, -4).only("error[oversubscription]");
    assert_eq!(
        (&finding["bytes"], &finding["sites"][0]["error"]),
        (&(4500 * MIB).into(), &(-4).into())
    );
    assert_says(&finding, "programs that were not recorded hold");
    beside(3500 * MIB, 0).only("warning[oversubscription]");
    beside(3000 * MIB, 0).assert_clean();
}

#[test]
fn the_programs_own_memory_is_not_counted_twice() {
    let report = report(|program| {
        for round in 1..=3 {
            launch_on(program, 1000 * MIB, 0);
            program.sample(OWN, false, (131 + round * 1000) * MIB);
        }
        launch_on(program, 900 * MIB, 0);
    });
    report.assert_clean();
}

#[test]
fn the_report_sets_measured_beside_asked() {
    let report = report(|program| {
        program.sample(OWN, false, 200 * MIB);
        launch_on(program, 1000 * MIB, 0);
        program.sample(OWN, false, 1340 * MIB);
        program.sample(OWN, true, 1130 * MIB);
    });
    let device = &report.0["memory"][0];
    assert_eq!(
        [&device["asked"], &device["measured"], &device["others"]],
        [1000 * MIB, 1140 * MIB, 200 * MIB]
    );
    assert_eq!(device["processes"][0]["measured"], 1130 * MIB);
}

#[test]
fn memory_on_a_card_that_was_never_chosen_is_the_drivers_doing() {
    let holding = |card, bytes| {
        report(|program| {
            launch_on(program, 600 * MIB, 0);
            program.sample(OWN, true, 130 * MIB);
            program.sample(card, true, bytes);
        })
    };
    let finding = holding(OTHER, 600 * MIB).only("warning[wrong-device]");
    assert_eq!(finding["bytes"], 600 * MIB);
    assert_says(&finding, "the calls were right");
    holding(OTHER, 4 * MIB).assert_clean();
    holding(OWN, 730 * MIB).assert_clean();
}
