//! Listing devices, and choosing the one for a replay.

use std::fs;

use serde_json::Value;

use crate::support::{Bench, Driver, Run, column};

const POCL: &str = "Portable Computing Language";

fn three_devices() -> Bench {
    Bench::on(&[Driver::Pocl, Driver::Oclgrind]).with("POCL_DEVICES", "pthread pthread")
}

fn listing(bench: &Bench) -> Value {
    bench.run("cltape devices --format json").expect(0).json()["devices"].take()
}

/// The loader decides the order of the platforms.
fn ids_of(bench: &Bench, platform: &str) -> Vec<String> {
    let devices = listing(bench);
    let on_it = devices.as_array().unwrap().iter().filter(|device| device["platform"] == platform);
    on_it.map(|device| device["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn devices_lists_each_with_its_limits() {
    let bench = Bench::on_pocl().with("POCL_DEVICES", "pthread pthread");
    let bench = bench.with("POCL_MEMORY_LIMIT", "1");
    let devices = listing(&bench);
    assert_eq!(column(&devices, "id"), ["0:0", "0:1"]);
    assert_eq!(column(&devices, "platform"), [POCL; 2]);
    assert_eq!(devices[1]["properties"]["CL_DEVICE_GLOBAL_MEM_SIZE"], 1 << 30);
    let text = bench.run("cltape devices").expect(0);
    text.prints("0:1  pthread").prints("memory 1 GiB, one allocation 256 MiB");
}

#[test]
fn a_device_is_chosen_by_number_type_or_name() {
    let bench = three_devices();
    let (pocl, oclgrind) = (ids_of(&bench, POCL), ids_of(&bench, "Oclgrind").remove(0));
    let recorder = Bench::on_pocl();
    let trace = recorder.trace_of("processes plain");
    for (options, chosen) in [
        ("", &pocl[0]),
        (&format!("--device {}", pocl[1]), &pocl[1]),
        ("--device gpu", &oclgrind),
        ("--device GRIND", &oclgrind),
        ("--device simulator", &oclgrind),
        ("--map 0=oclgrind", &oclgrind),
        ("--map pthread=oclgrind", &oclgrind),
    ] {
        bench.replay_with(options, &trace).matches().has("/devices/0/device", chosen.as_str());
    }
}

#[test]
fn a_choice_that_is_not_one_device_lists_the_candidates() {
    let bench = three_devices();
    let pocl = ids_of(&bench, POCL);
    bench.record("t", "processes plain");
    let replay = |options| bench.run(&format!("cltape replay t {options}"));
    for (options, reason) in [
        ("--device 7:0", "no device matches \"7:0\""),
        ("--device voodoo", "no device matches \"voodoo\""),
        ("--device pthread", "\"pthread\" is ambiguous"),
        ("--map 0=cpu", "\"cpu\" is ambiguous"),
    ] {
        replay(options).remarks(&pocl[0]).remarks(&pocl[1]).refuses(reason);
    }
    replay("--map voodoo=gpu").refuses("no recorded device matches");
    replay("--map gpu").expect(2).remarks("RECORDED=DEVICE");
}

#[test]
fn two_recorded_devices_fit_on_one() {
    let two = Bench::on_pocl().with("POCL_DEVICES", "pthread pthread");
    for trace in ["devices two-devices", "devices two-contexts"].map(|line| two.trace_of(line)) {
        two.replay(&trace).has("/devices/1/device", "0:1");
        for driver in [Driver::Pocl, Driver::Oclgrind] {
            Bench::on(&[driver]).replay(&trace).matches_wholly().has("/devices/1/device", "0:0");
        }
    }
}

#[test]
fn two_devices_may_go_to_two_platforms_unless_they_share_a_context() {
    let (two, three) = (Bench::on_pocl().with("POCL_DEVICES", "pthread pthread"), three_devices());
    let apart = three.replay_with("--map 1=oclgrind", &two.trace_of("devices two-contexts"));
    apart.matches().has("/devices/0/platform", POCL).has("/devices/1/platform", "Oclgrind");
    let mut shared = three.command("cltape replay --map 1=oclgrind");
    shared.arg(two.trace_of("devices two-devices")).run().refuses("cannot span two platforms");
}

#[test]
fn a_machine_without_a_driver_or_a_loader_is_told_what_to_install() {
    let pocl = Bench::on_pocl();
    let trace = pocl.trace_of("processes plain");
    fs::write(pocl.path("libOpenCL.so.1"), "").unwrap();
    let no_loader = Bench::on_pocl().with("LD_LIBRARY_PATH", pocl.path(""));
    for (bench, advice) in [(Bench::on(&[]), "install a driver"), (no_loader, "ocl-icd-libopencl1")]
    {
        bench.run("cltape devices").refuses(advice);
        bench.command("cltape replay").arg(&trace).run().refuses(advice);
    }
}
