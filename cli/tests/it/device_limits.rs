//! Emulation, the analyzer and replay agree on what a device's limits refuse.

use std::fs;

use serde_json::json;

use crate::support::{Bench, Driver};

/// Holds a scenario of `limits` to Oclgrind's limits in all three ways.
#[track_caller]
fn assert_refused(scenario: &str, amount: u64, is_refused: bool) {
    let properties = json!({
        "CL_DEVICE_LOCAL_MEM_SIZE": 32768,
        "CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE": 65536,
        "CL_DEVICE_MAX_WORK_GROUP_SIZE": 1024,
    });
    let card = json!({ "devices": [{ "name": "Small", "properties": properties }] });
    let pocl = Bench::on_pocl().with("LIMITS_OPTIONS", "-cl-kernel-arg-info");
    fs::write(pocl.path("card"), card.to_string()).unwrap();
    let program = format!("limits {scenario} {amount}");

    let emulated = pocl.run(&format!("cltape record -o e --emulate card -- {program}"));
    pocl.record("t", &program);
    let report = pocl.run("cltape analyze t --profile card --format json").json();
    let replay = Bench::on(&[Driver::Oclgrind]).replay(&pocl.path("t"));
    let refusals = [
        emulated.status != 0,
        report["findings"].as_array().unwrap().iter().any(|it| it["severity"] == "error"),
        !replay.json["obstacles"][0].is_null(),
    ];
    assert_eq!(refusals, [is_refused; 3], "{program}: emulation, analysis and replay");
}

#[test]
fn all_pass_a_request_at_a_limit_and_refuse_the_next() {
    for (scenario, limit, next) in [
        ("local-memory", 32768, 32769),
        ("constant-buffer", 65536, 65537),
        ("group-size", 1024, 1026),
    ] {
        assert_refused(scenario, limit, false);
        assert_refused(scenario, next, true);
    }
}

#[test]
fn all_allow_for_a_drivers_own_bytes_in_a_kernel_without_local_arguments() {
    assert_refused("four-kernels", 32768 + 16, false);
    assert_refused("four-kernels", 32768 + 20, true);
}
