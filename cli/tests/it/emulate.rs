//! `--emulate`: a large PoCL device fails as a small card does, and no sooner.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, Ran, column};

const MIB: u64 = 1 << 20;
const FULL: &str = "CL_MEM_OBJECT_ALLOCATION_FAILURE";
const TOO_LARGE: &str = "CL_INVALID_BUFFER_SIZE";

/// Platforms whose drivers commit memory at creation, and at first use.
const EAGER: &str = "AMD Accelerated Parallel Processing";
const LAZY: &str = "NVIDIA CUDA";

fn card(name: &str, platform: &str, mut limits: Value) -> Value {
    limits["CL_DEVICE_TYPE"] = opencl_sys::CL_DEVICE_TYPE_GPU.into();
    json!({ "name": name, "platform": platform, "properties": limits })
}

fn listing(devices: &[Value]) -> String {
    format!("{:#}", json!({ "version": 1, "devices": devices }))
}

/// A device of 4 GiB, and the profile `card.json`.
fn bench(platform: &str, limits: Value) -> Bench {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "4");
    fs::write(bench.path("card.json"), listing(&[card("Small", platform, limits)])).unwrap();
    bench
}

/// The same for a card with this much memory.
fn with_memory(platform: &str, bytes: u64) -> Bench {
    bench(platform, json!({ "CL_DEVICE_GLOBAL_MEM_SIZE": bytes }))
}

fn record(bench: &Bench, program: &str) -> Ran {
    bench.run(&format!("cltape record -o t --emulate card.json -- {program}"))
}

fn replay(bench: &Bench) -> Ran {
    bench.run("cltape replay t --emulate card.json")
}

/// The rule, `bytes` and `limit` of the only finding.
#[track_caller]
fn finding(bench: &Bench, program: &str) -> Value {
    let line = format!("cltape check -o t --format json --report r --emulate card.json {program}");
    bench.run(&line).expect(1);
    let report: Value = serde_json::from_slice(&fs::read(bench.path("r")).unwrap()).unwrap();
    json!(["rule", "bytes", "limit"].map(|key| column(&report["findings"], key)).concat())
}

/// The function and the status of each call that failed.
fn failures(bench: &Bench) -> Value {
    let failed = bench.dump("t", "call").into_iter().filter(|call| call["status"] != 0);
    failed.map(|call| json!([call["function"], call["status"]])).collect()
}

#[test]
fn the_second_worker_finds_the_device_full() {
    // The first worker holds 600 MiB, so the second gets two of its three buffers.
    for (platform, function) in [(EAGER, "clCreateBuffer"), (LAZY, "clEnqueueNDRangeKernel")] {
        let bench = with_memory(platform, 1024 * MIB);
        for program in ["two_processes", "two_processes --threads"] {
            assert_eq!(finding(&bench, program), json!(["oversubscription", 1200 * MIB, 1 << 30]));
            assert_eq!(failures(&bench), json!([[function, -4]]));

            bench.record("t", program).prints("both workers finished");
            replay(&bench).expect(1).prints(function).prints(FULL);
        }
    }
}

#[test]
fn workers_that_take_turns_fit() {
    let bench = with_memory(LAZY, 1024 * MIB);
    for program in ["two_processes --fixed", "two_processes --fixed --threads"] {
        record(&bench, program).expect(0);
        replay(&bench).expect(0);
    }
}

#[test]
fn the_apu_refuses_the_large_graph() {
    let bench = bench(EAGER, json!({ "CL_DEVICE_MAX_MEM_ALLOC_SIZE": 256 * MIB }));
    bench.record("t", "apu_limit");
    replay(&bench).expect(1).prints(TOO_LARGE);

    assert_eq!(finding(&bench, "apu_limit"), json!(["allocation-too-large", 300 * MIB, 256 * MIB]));
    assert_eq!(failures(&bench), json!([["clCreateBuffer", -61], ["clCreateBuffer", -61]]));
    replay(&bench).prints("2 reproduced, 0 gone");
    let plain = bench.run("cltape replay t --format json").json();
    assert_eq!(plain["recorded_failures"], json!({ "reproduced": 0, "gone": 2 }));
    assert_eq!(column(&plain["devices"], "substituted"), [false]);

    record(&bench, "apu_limit --fixed").expect(0).prints("in 2 x");
    replay(&bench).expect(0);
}

#[test]
fn each_limit_holds_to_the_last_unit() {
    let limits = json!({
        "CL_DEVICE_MAX_MEM_ALLOC_SIZE": 2 * MIB,
        "CL_DEVICE_LOCAL_MEM_SIZE": 32768,
        "CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE": 65536,
        "CL_DEVICE_MAX_CONSTANT_ARGS": 2,
        "CL_DEVICE_MAX_WORK_GROUP_SIZE": 256,
        "CL_DEVICE_MAX_WORK_ITEM_SIZES": [256, 256, 64],
        "CL_DEVICE_MEM_BASE_ADDR_ALIGN": 2048,
    });
    let bench = bench(LAZY, limits);
    for (scenario, inside, beyond, function, status) in [
        ("buffer", 2 * MIB, 2 * MIB + 1, "clCreateBuffer", -61),
        ("image", 2 * MIB, 2 * MIB + 1024, "clCreateImage", -61),
        ("svm", 2 * MIB, 2 * MIB + 1, "clSVMAlloc", -4),
        ("local-memory", 32768, 32769, "clEnqueueNDRangeKernel", -5),
        ("constant-buffer", 65536, 65537, "clEnqueueNDRangeKernel", -5),
        ("group-size", 256, 258, "clEnqueueNDRangeKernel", -54),
        ("group-depth", 64, 65, "clEnqueueNDRangeKernel", -55),
        ("sub-buffer-origin", 256, 128, "clCreateSubBuffer", -13),
    ] {
        record(&bench, &format!("limits {scenario} {inside}")).expect(0);
        record(&bench, &format!("limits {scenario} {beyond}")).expect(1);
        assert_eq!(failures(&bench), json!([[function, status]]), "{scenario}");
        bench.record("t", &format!("limits {scenario} {beyond}"));
        replay(&bench).expect(1).prints(function);
    }
}

#[test]
fn constant_arguments_are_counted() {
    let bench = bench(LAZY, json!({ "CL_DEVICE_MAX_CONSTANT_ARGS": 1 }));
    record(&bench, "limits constant-buffer").expect(1).remarks("CL_OUT_OF_RESOURCES");
}

#[test]
fn every_kind_of_memory_counts_until_it_is_given_up() {
    for (platform, refused_call) in [(EAGER, "refused-creation"), (LAZY, "refused-write")] {
        let bench = with_memory(platform, 4 * MIB);
        for scenario in ["buffer", "image", "svm"] {
            record(&bench, &format!("limits {scenario} {}", 4 * MIB)).expect(0);
            record(&bench, &format!("limits {scenario} {}", 4 * MIB + 1024)).expect(1);
            assert_eq!(failures(&bench)[0][1], -4, "{scenario}");
        }
        for scenario in [refused_call, "exec-holding"] {
            record(&bench, &format!("limits {scenario} {}", 4 * MIB)).expect(0);
        }
    }
}

#[test]
fn views_count_once_and_keep_their_parents() {
    for (platform, status_with_one_unused) in [(EAGER, 1), (LAZY, 0)] {
        let bench = with_memory(platform, 1024 * MIB);
        record(&bench, "capacity in-turn").expect(0);
        record(&bench, "capacity views").expect(0);
        record(&bench, "capacity kept-by-children").expect(1).remarks(FULL);
        record(&bench, "capacity one-unused").expect(status_with_one_unused);
    }
}

#[test]
fn a_killed_process_gives_its_memory_back() {
    let bench = with_memory(EAGER, 1024 * MIB);
    let script = "mkfifo in out
        two_processes --worker <>in >out &
        read holding <out
        two_processes --worker || echo refused
        kill -KILL $! && wait
        two_processes --worker";
    fs::write(bench.path("script"), script).unwrap();
    record(&bench, "sh script").expect(0).prints("refused\nholding").remarks(FULL);
}

#[test]
fn an_edited_listing_is_reported_to_the_program_and_in_the_trace() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "4");
    let mut listing = bench.run("cltape devices --format json").expect(0).json();
    let properties = &mut listing["devices"][0]["properties"];
    properties["CL_DEVICE_GLOBAL_MEM_SIZE"] = 1_000_000.into();
    properties["CL_DEVICE_MEM_BASE_ADDR_ALIGN"] = 4096.into();
    properties["CL_DEVICE_MAX_WORK_GROUP_SIZE"] = 128.into();
    properties["CL_DEVICE_MAX_WORK_ITEM_SIZES"] = json!([128, 64, 32]);
    fs::write(bench.path("card.json"), listing.to_string()).unwrap();

    let ran = record(&bench, "limits report").expect(0);
    assert_eq!(ran.stderr.lines().count(), 1, "only the summary from {ran}");
    ran.prints("memory 1000000, alignment 4096, items 128 64 32, kernel's group 128");
    let (device, stated) = (&bench.info("t")["devices"][0], &listing["devices"][0]);
    assert_eq!(device["properties"], stated["properties"]);
    assert_eq!(device["emulated"], json!({ "profile": stated["name"], "commit": "at_first_use" }));
    let kernel = &bench.dump("t", "kernel")[0];
    assert_eq!(kernel["emulated"], true);
    assert_eq!(kernel["figures"][0]["max_group_size"], 128);
}

#[test]
fn what_the_real_device_lacks_is_not_granted() {
    let bench = with_memory(LAZY, 1 << 40);
    fs::write(bench.path("script"), "limits report; limits report").unwrap();
    let recorded = record(&bench, "sh script").prints("memory 4294967296,");
    for ran in [recorded, replay(&bench)] {
        let remarks = ran.stderr.matches("keeps CL_DEVICE_GLOBAL_MEM_SIZE at 4294967296");
        assert_eq!(remarks.count(), 1, "{ran}");
        ran.expect(0);
    }
}

#[test]
fn players_keep_a_chosen_loader() {
    let bench = with_memory(LAZY, MIB);
    bench.record("t", &format!("limits buffer {}", 2 * MIB));
    let loader = bench.dump("t", "process")[0]["loader"].as_str().unwrap().to_owned();
    replay(&bench.with("CLTAPE_LOADER", loader)).expect(1).prints(FULL);
}

#[test]
fn a_profile_means_its_first_gpu_unless_a_name_picks_another() {
    let bench = Bench::on_pocl();
    let sized = |name, bytes: u64| card(name, LAZY, json!({ "CL_DEVICE_GLOBAL_MEM_SIZE": bytes }));
    let cpu = json!({ "id": "0:0", "properties": { "CL_DEVICE_GLOBAL_MEM_SIZE": 1_000_001 } });
    let text = listing(&[cpu, sized("Card #2", 1_000_002), sized("Card #2 Ti", 1_000_003)]);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(bench.path("a#b"), windows).unwrap();
    fs::write(bench.path("wide"), utf16).unwrap();
    let run = |profile| bench.run(&format!("cltape record --emulate {profile} limits report"));
    for (profile, device) in [("a#b", 2), ("wide", 2), ("a#b#0:0", 1), ("a#b#TI", 3)] {
        run(profile).expect(0).prints(&format!("memory 100000{device},"));
    }
    run("wide##2").refuses("\"#2\" is ambiguous");
}

#[test]
fn a_flawed_profile_stops_everything() {
    let bench = with_memory(LAZY, MIB);
    let run = |profile| bench.run(&format!("cltape record -o t --emulate {profile} echo ran"));
    run("missing").refuses("the profile missing: No such file");
    run("card.json#large").refuses("no device matches \"large\"; choose one of these: Small");
    let with = |name: &str, value: Value| listing(&[card("Small", LAZY, json!({ name: value }))]);
    for (text, flaw) in [
        ("{\n\"devices\": [,".to_owned(), "line 2"),
        (listing(&[]), "lists no \"devices\""),
        (json!({ "version": 2, "devices": [{}] }).to_string(), "version 2"),
        (with("CL_DEVICE_VENDOR", json!("us")), "hold no limit"),
        (with("CL_DEVICE_GLOBAL_MEM_SIZE", json!("1 GB")), "CL_DEVICE_GLOBAL_MEM_SIZE is \"1 GB\""),
        (with("CL_DEVICE_LOCAL_MEM_SIZE", json!(-1)), "a whole number above 0"),
        (with("CL_DEVICE_MAX_WORK_ITEM_SIZES", json!(256)), "a list"),
        (with("CL_DEVICE_MEM_BASE_ADDR_ALIGN", json!(100)), "a power of two"),
    ] {
        fs::write(bench.path("card.json"), text).unwrap();
        run("card.json").refuses(flaw);
    }
    assert!(!bench.path("t").exists());
}
