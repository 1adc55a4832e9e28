use super::{MIB, Report, assert_says, faulty_with_twin, small_pocl};
use crate::support::{Bench, Driver};

const WARNING: &str = "warning[wrong-device]";

fn twins() -> Bench {
    small_pocl().with("POCL_DEVICES", "pthread pthread")
}

#[test]
fn data_on_a_device_that_never_computes_on_it() {
    let bench = twins();
    for (program, bytes, count) in [
        ("first_gpu", 8 * MIB, 1),
        ("placement many-small-strays", MIB, 4),
        ("placement stray-on-busy-device", 4 * MIB, 1),
        ("placement copy-in-idle-context", 4 * MIB, 1),
        ("placement initial-copy-in-idle-context", 4 * MIB, 1),
    ] {
        let finding = Report::on(&bench, program).only(WARNING);
        assert_eq!([&finding["bytes"], &finding["count"]], [bytes, count], "{program}");
        assert_says(&finding, "placed on device 0, but only device 1 computes");
    }
}

#[test]
fn using_several_devices_is_no_fault() {
    let bench = twins();
    for scenario in
        ["one-small-stray", "own-contexts", "second-device-only", "hand-over", "hand-over-by-copy"]
    {
        Report::on(&bench, &format!("placement {scenario}")).assert_clean();
    }
}

#[test]
fn data_bounces_only_where_kernels_write_the_same_bytes() {
    let bench = twins();
    let finding = Report::on(&bench, "placement bounce").only(WARNING);
    assert_says(&finding, "bounces between device 0 and device 1: 28 MiB in 7 moves");
    for scenario in ["shared-input", "halves", "refilled"] {
        Report::on(&bench, &format!("placement {scenario}")).assert_clean();
    }
}

#[test]
fn processes_crowd_a_device_only_while_its_twin_idles() {
    let bench = twins();
    let finding = Report::on(&bench, "placement crowd").only(WARNING);
    assert_says(&finding, "2 processes crowd device 0 with 8 MiB, while its twin, device 1");
    Report::on(&bench, "placement spread").assert_clean();
}

#[test]
fn an_idle_device_on_another_platform_counts() {
    let bench = Bench::on(&[Driver::Pocl, Driver::Rusticl]);
    let finding = Report::on(&bench, "placement crowd").only(WARNING);
    assert_says(&finding["message"], "while device 1, of the same type, stays idle");
    Report::on(&bench, "placement spread").assert_clean();
}

#[test]
fn a_context_holds_a_device_that_gets_no_queue() {
    let finding = faulty_with_twin(&twins(), "placement wide-context").only(WARNING);
    assert_says(&finding["message"], "holds device 0 without a queue, and computes on device 1");
}

#[test]
fn the_calls_are_called_right_only_where_that_was_seen() {
    let bench = twins();
    for (scenario, is_right) in
        [("own-contexts", true), ("no-kernel", false), ("wide-context", false), ("crowd", false)]
    {
        bench.record("t", &format!("placement {scenario}"));
        let text = bench.run("cltape analyze t").expect(0).stdout;
        assert_eq!(text.contains("the calls are right"), is_right, "{scenario}: {text}");
    }
}
