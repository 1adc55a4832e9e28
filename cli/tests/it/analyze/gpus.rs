//! The models of NVIDIA's and AMD's drivers.

use cltape_format::ObjectId;

use super::synthetic::{Card, Program};
use super::{MIB, Report, assert_says};
use crate::support::Bench;

const OVERSUBSCRIPTION: &str = "error[oversubscription]";
const ALLOC_HOST_PTR: u64 = 1 << 4;
/// A quarter of the units of the card that was measured.
const CONTEXT_RESERVE: u64 = 523 * MIB / 132 * 33;

fn report(cards: &[Card], script: impl FnOnce(&mut Program)) -> Report {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", cards);
    script(&mut program);
    program.finish();
    Report::of(&bench, "t")
}

fn buffers(program: &mut Program, count: usize, size: u64, flags: u64) -> Vec<ObjectId> {
    (0..count).map(|_| program.buffer(size, flags, 0)).collect()
}

/// Launches a kernel on new buffers.
fn launch(card: Card, private: u64, count: usize, size: u64, status: i32) -> Report {
    report(&[card], |program| {
        let (kernel, buffers) = (program.kernel("k", private), buffers(program, count, size, 0));
        program.launch(kernel, &buffers, status);
    })
}

#[test]
fn the_launch_that_finds_the_device_full_is_named() {
    let finding = launch(Card::NVIDIA, 0, 5, 1000 * MIB, -4).only(OVERSUBSCRIPTION);
    assert_eq!(finding["bytes"], 5000 * MIB + CONTEXT_RESERVE);
    assert_eq!(finding["sites"][0]["error"], -4);
    assert_says(&finding, "wants 5.01 GiB");
}

#[test]
fn a_launch_that_fails_for_another_reason_commits_nothing() {
    launch(Card::NVIDIA, 0, 5, 1000 * MIB, -54).only("error[failed-call]");
}

#[test]
fn an_estimated_reserve_alone_makes_no_error() {
    launch(Card::NVIDIA, 0, 4, 1020 * MIB, 0).only("warning[oversubscription]");
    launch(Card::NVIDIA, 0, 4, 1020 * MIB, -4).only(OVERSUBSCRIPTION);
}

#[test]
fn private_memory_is_reserved_for_every_resident_thread() {
    let report = launch(Card::NVIDIA, 22_400, 3, 1000 * MIB, -6);
    let [_, full] = report.exactly(["error[private-array]", OVERSUBSCRIPTION]);
    assert_eq!(full["cause"], "private-array");
    assert_eq!(full["bytes"], 3000 * MIB + CONTEXT_RESERVE + (22_400 - 1024) * 33 * 2048);
    launch(Card::NVIDIA, 22_400, 1, MIB, 0).only("warning[private-array]");
}

#[test]
fn each_driver_limits_one_work_item() {
    for (card, bytes, limit) in [(Card::NVIDIA, 600_000, 524_288), (Card::AMD, 131_057, 131_056)] {
        assert_eq!(launch(card, bytes, 0, 0, -5).only("error[private-array]")["limit"], limit);
    }
    let newer = Card { name: "gfx1100", ..Card::AMD };
    let report = launch(newer, 131_057, 0, 0, -5);
    let [failed, _] = report.exactly(["error[failed-call]", "warning[private-array]"]);
    assert_eq!(failed["cause"], "private-array");
}

#[test]
fn amd_commits_at_creation_in_a_context_of_one_device() {
    let create = |cards: &[Card], flags| report(cards, |p| drop(buffers(p, 5, 1000 * MIB, flags)));
    assert_eq!(create(&[Card::AMD], 0).only(OVERSUBSCRIPTION)["bytes"], 5000 * MIB);
    create(&[Card::AMD], ALLOC_HOST_PTR).assert_clean();
    create(&[Card::AMD; 2], 0).assert_clean();
    create(&[Card::NVIDIA], 0).assert_clean();
    create(&[Card { platform: "unheard of", ..Card::AMD }], 0).assert_clean();
}

#[test]
fn a_buffer_that_is_migrated_to_the_host_makes_room() {
    let report = report(&[Card::NVIDIA], |program| {
        let kernel = program.kernel("k", 0);
        for buffer in buffers(program, 5, 1000 * MIB, 0) {
            program.launch(kernel, &[buffer], 0);
            program.migrate_to_host(buffer);
        }
    });
    report.assert_clean();
}

#[test]
fn an_impossible_size_is_not_oversubscription() {
    const TOO_LARGE: &str = "error[allocation-too-large]";
    let at_creation = report(&[Card::AMD], |program| {
        program.buffer(5000 * MIB, 0, -4);
    });
    assert_says(&at_creation.only(TOO_LARGE), "refused it at once");
    let at_use = launch(Card::NVIDIA, 0, 1, 5000 * MIB, -4).only(TOO_LARGE);
    assert_says(&at_use, "refused it only when it was first used");
}

#[test]
fn nvidia_lets_a_large_buffer_pass_until_the_device_is_full() {
    const PASSED: &str = "warning[allocation-too-large]";
    launch(Card::NVIDIA, 0, 1, 3000 * MIB, 0).only(PASSED);
    launch(Card::NVIDIA, 0, 2, 3000 * MIB, -4).exactly([OVERSUBSCRIPTION, PASSED]);
}

#[test]
fn absurd_sizes_saturate() {
    let report = launch(Card::NVIDIA, u64::MAX, 3, u64::MAX, 0);
    assert_eq!(report.findings()[0]["bytes"], u64::MAX);
}

#[test]
fn a_launch_near_the_watchdog_is_named_where_there_is_one() {
    const DISPLAY: Card =
        Card { numbers: &[("CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV", 1)], ..Card::NVIDIA };
    const HEADLESS: Card =
        Card { numbers: &[("CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV", 0)], ..Card::NVIDIA };
    let timed = |card, milliseconds| {
        report(&[card], |program| {
            let kernel = program.kernel("simulate", 0);
            program.launch(kernel, &[], 0);
            program.time_launch(milliseconds);
        })
    };
    assert_says(&timed(DISPLAY, 2400).only("warning[long-kernel]"), "`simulate` takes 2.40 s");
    timed(DISPLAY, 1100).only("warning[long-kernel]");
    timed(DISPLAY, 900).assert_clean();
    timed(HEADLESS, 100_000).assert_clean();
}

#[test]
fn intels_flag_for_large_buffers_needs_its_build_option() {
    const ARC: Card = Card {
        platform: "Intel(R) OpenCL Graphics",
        name: "Arc",
        numbers: &[("CL_DEVICE_GLOBAL_MEM_SIZE", 16 << 30)],
    };
    let built_with = |options| {
        report(&[ARC], |program| {
            let (kernel, buffer) =
                (program.kernel_built_with(options), program.buffer(5 << 30, 1 << 23, 0));
            program.launch(kernel, &[buffer], 0);
        })
    };
    assert_eq!(built_with("-DN=1").only("error[address-limit]")["kernel"], "k");
    built_with("-cl-intel-greater-than-4GB-buffer-required").assert_clean();
}

#[test]
fn a_fill_of_two_gib_is_doubtful_on_older_nvidia_cards() {
    const VOLTA: Card = Card {
        numbers: &[
            ("CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV", 7),
            ("CL_DEVICE_MAX_MEM_ALLOC_SIZE", 3 << 30),
        ],
        ..Card::NVIDIA
    };
    let fill = |size| {
        report(&[VOLTA], |program| {
            let buffer = program.buffer(3 << 30, 0, 0);
            program.fill(buffer, size);
        })
    };
    fill(2 << 30).only("warning[address-limit]");
    fill((2 << 30) - 4).assert_clean();
}

#[test]
fn a_backlog_without_end_is_not_kept() {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
    let kernel = program.kernel("k", 0);
    (0..=cltape_model::BACKLOG).for_each(|_| program.launch(kernel, &[], 0));
    program.end_as_monitored(cltape_format::facts::End { signal: Some(9), ..Default::default() });
    assert_says(&Report::of(&bench, "t").only("error[unfinished-call]"), "16,385 commands");
}
