//! `--profile`: a run on a large PoCL device, judged against cards that are not here.

use std::time::Duration;
use std::{fs, thread};

use cltape_format::facts::End;
use serde_json::{Value, json};

use super::synthetic::{Card, Program};
use super::{MIB, Report, assert_says, figures};
use crate::support::{Bench, column};

const NVIDIA: &str = "NVIDIA CUDA";
const AMD: &str = "AMD Accelerated Parallel Processing";
const INTEL: &str = "Intel(R) OpenCL Graphics";

/// Writes the profile `card`: a GPU of 4 GiB with the usual limits, but for those given.
fn write_card(bench: &Bench, platform: &str, changes: Value) {
    let mut properties = json!({
        "CL_DEVICE_TYPE": 4,
        "CL_DEVICE_GLOBAL_MEM_SIZE": 4096 * MIB,
        "CL_DEVICE_MAX_MEM_ALLOC_SIZE": 1024 * MIB,
        "CL_DEVICE_LOCAL_MEM_SIZE": 32768,
        "CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE": 65536,
        "CL_DEVICE_MAX_CONSTANT_ARGS": 8,
        "CL_DEVICE_MAX_WORK_GROUP_SIZE": 256,
        "CL_DEVICE_MAX_WORK_ITEM_SIZES": [256, 256, 64],
        "CL_DEVICE_MEM_BASE_ADDR_ALIGN": 2048,
        "CL_DEVICE_MAX_COMPUTE_UNITS": 20,
        "CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV": 8,
        "CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV": 6,
    });
    let all = properties.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    let card = json!({ "name": "Small", "platform": platform, "properties": properties });
    fs::write(bench.path("card"), json!({ "devices": [card] }).to_string()).unwrap();
}

fn bench(platform: &str, changes: Value) -> Bench {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "8");
    write_card(&bench, platform, changes);
    bench
}

/// The program is innocent on PoCL, so any finding is the profile's.
#[track_caller]
fn against(bench: &Bench, program: &str) -> Report {
    assert!(!Report::on(bench, program).headings().iter().any(|h| h.starts_with("error")));
    Report::of(bench, "t --profile card")
}

#[test]
fn each_limit_holds_to_the_byte() {
    let bench = bench(AMD, json!({}));
    for (rule, scenario, limit, beyond) in [
        ("allocation-too-large", "buffer", 1024 * MIB, 1),
        ("local-memory", "local-memory", 32768, 1),
        ("constant-memory", "constant-buffer", 65536, 1),
        ("misaligned-sub-buffer", "sub-buffer-origin", 256, 128),
    ] {
        against(&bench, &format!("limits {scenario} {limit}")).assert_clean();
        let report = against(&bench, &format!("limits {scenario} {}", limit + beyond));
        let finding = report.only(&format!("error[{rule}]"));
        assert_eq!(figures(&finding), [Some(limit + beyond), Some(limit)], "{rule}");
    }
}

#[test]
fn a_group_is_limited_in_all_and_in_each_dimension() {
    let bench = bench(AMD, json!({}));
    for (scenario, limit) in [("group-size", 256), ("group-depth", 64)] {
        against(&bench, &format!("limits {scenario} {limit}")).assert_clean();
        let report = against(&bench, &format!("limits {scenario} {}", 2 * limit));
        let finding = report.only("error[work-group-size]");
        assert_eq!((&finding["limit"], &finding["kernel"]), (&json!(limit), &json!("gather")));
    }
}

#[test]
fn constant_arguments_are_counted() {
    let bench = bench(AMD, json!({ "CL_DEVICE_MAX_CONSTANT_ARGS": 1 }));
    let finding = against(&bench, "limits constant-buffer").only("error[constant-memory]");
    assert_says(&finding, "has 2 constant arguments");
}

#[test]
fn kernels_of_one_program_do_not_add_up() {
    against(&bench(AMD, json!({})), "limits four-kernels 10240").assert_clean();
}

#[test]
fn a_refusal_by_the_device_itself_is_explained_once() {
    let bench = bench(AMD, json!({}));
    for (rule, program) in [
        ("local-memory", "local-memory 65536"),
        ("constant-memory", "constant-buffer 320000"),
        ("work-group-size", "group-size 512"),
        ("misaligned-sub-buffer", "sub-buffer-origin 128"),
    ] {
        let report = Report::ending_with(&bench, &format!("--emulate card limits {program}"), 1);
        let finding = report.only(&format!("error[{rule}]"));
        assert!(finding["sites"][0]["error"].is_i64(), "{finding:#}");
    }
    Report::ending_with(&bench, "limits group-size 8192", 1).only("error[work-group-size]");
    Report::ending_with(&bench, "limits sub-buffer-origin 4", 1)
        .only("error[misaligned-sub-buffer]");
}

#[test]
fn a_tuner_that_finds_the_limit_gets_no_error() {
    let report = Report::on(&Bench::on_pocl(), "limits tuned-group 16384");
    assert_eq!(report.only("warning[work-group-size]")["count"], 2);
}

#[test]
fn the_drivers_reserves_are_predicted_from_the_source() {
    let bench = bench(NVIDIA, json!({}));
    let (context, threads) = (20 * 4_154_585, 20 * 1536);
    let report = against(&bench, "hold_memory 3 1000 65536 0");
    let [full, _] = report.exactly(["error[oversubscription]", "warning[private-array]"]);
    assert_eq!(full["bytes"], 3000 * MIB + context + (65536 - 1024) * threads);

    let report = against(&bench, "hold_memory 1 1 200000 0");
    let [array, _] = report.exactly(["error[private-array]", "error[oversubscription]"]);
    assert_says(&array, "which the device has no room for");
    against(&bench, "hold_memory 3 1000 512 0").assert_clean();
}

#[test]
fn a_failure_for_want_of_room_is_no_fault_on_a_larger_card() {
    let bench = bench(AMD, json!({})).with("POCL_MEMORY_LIMIT", "1");
    Report::ending_with(&bench, "apu_limit", 1).only("error[allocation-too-large]");
    let report = Report::of(&bench, "t --profile card");
    assert!(report.headings().iter().all(|heading| heading.starts_with("note")), "{report:?}");
}

#[test]
fn a_figure_that_is_lacking_is_named_and_not_checked() {
    let bench = bench(AMD, json!({ "CL_DEVICE_MAX_MEM_ALLOC_SIZE": null }));
    let report = against(&bench, &format!("limits buffer {}", 1025 * MIB));
    report.exactly([]);
    assert_eq!(column(&report.0["not_checked"], "rule"), ["allocation-too-large"]);
    assert_says(&report.0["not_checked"], "lacks CL_DEVICE_MAX_MEM_ALLOC_SIZE");
}

#[test]
fn a_long_wait_matters_only_under_a_watchdog() {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::AMD]);
    let kernel = program.kernel("simulate", 0);
    let other = program.kernel("sum", 0);
    program.launch(kernel, &[], 0);
    program.launch(other, &[], 0);
    program.hang(Program::PID);
    thread::sleep(Duration::from_secs(4));
    program.end_as_monitored(End { timed_out: true, ..End::default() });
    let headings = || Report::of(&bench, "t --profile card --allow unfinished-call").headings();
    write_card(&bench, AMD, json!({ "CL_DEVICE_EXTENSIONS": "cl_khr_d3d11_sharing" }));
    let finding =
        Report::of(&bench, "t --profile card --allow unfinished-call").only("warning[long-kernel]");
    assert_says(&finding["message"], "among kernels `simulate` (1 launch), `sum` (1 launch)");
    assert_eq!(finding.get("kernel"), None);
    write_card(&bench, NVIDIA, json!({ "CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV": 0 }));
    assert_eq!(headings(), [""; 0]);
}

#[test]
fn a_large_buffer_is_beyond_some_addresses() {
    let limits = |most: u64| json!({ "CL_DEVICE_GLOBAL_MEM_SIZE": 16384 * MIB, "CL_DEVICE_MAX_MEM_ALLOC_SIZE": most * MIB });
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::AMD]);
    program.buffer(5120 * MIB, 0, 0);
    program.finish();
    let headings =
        || Report::of(&bench, "t --profile card --allow allocation-too-large").headings();
    write_card(&bench, INTEL, limits(4096));
    assert_eq!(headings(), ["error[address-limit]"]);
    write_card(&bench, INTEL, limits(8192));
    assert_eq!(headings(), [""; 0]);
    write_card(&bench, AMD, json!({ "CL_DEVICE_ADDRESS_BITS": 32 }));
    assert_eq!(headings(), ["error[address-limit]"]);
}

#[test]
fn all_gives_each_cards_first_obstacle() {
    let bench = bench(AMD, json!({}));
    bench.record("t", "hold_memory 3 200 4 0");
    let report = Report::of(&bench, "t --profile all");
    let cards = report.0["profiles"].as_array().unwrap();
    let (fit, unfit): (Vec<_>, Vec<_>) = cards.iter().partition(|card| card["fits"] != false);
    assert!(fit.len() >= 5 && fit.iter().all(|card| card["obstacle"].is_null()));
    let smallest = unfit.iter().min_by_key(|card| card["memory"].as_u64()).unwrap();
    assert_eq!(smallest["obstacle"]["rule"], "allocation-too-large");
    bench.run("cltape analyze t --profile all").expect(0).prints("error[allocation-too-large]");
}

#[test]
fn a_bad_profile_is_refused_before_the_program_runs() {
    let bench = Bench::on_pocl();
    bench.run("cltape check --profile nonesuch -- touch ran").expect(2).remarks("nonesuch");
    assert!(!bench.path("ran").exists());
}
