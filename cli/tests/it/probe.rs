//! `cltape probe`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, Driver};

const MIB: u64 = 1 << 20;
const PLACEMENTS: [&str; 4] = ["device", "alloc_host_ptr", "use_host_ptr", "copy_host_ptr"];

fn refused(worked: u64, more: u64, function: &str, error: i32) -> Value {
    let refusal = json!({ "bytes": worked + more, "function": function, "error": error });
    json!({ "bytes": worked, "refusal": refusal })
}

#[test]
fn it_finds_the_maximum_and_the_call_that_refuses_more() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    let ran = bench.run("cltape probe").expect(0).remarks("at least 8 KiB");
    let ran = ran.remarks("256 MiB; with one byte more, clCreateBuffer returns -61");
    let probed = &ran.json()["devices"][0]["probed"];
    for placement in PLACEMENTS {
        assert_eq!(probed["allocation"][placement], refused(256 * MIB, 1, "clCreateBuffer", -61));
    }
    assert_eq!(probed["commit"], "at_first_use");
    assert_eq!(probed["context_reserve"], Value::Null);

    fs::write(bench.path("probed.json"), &ran.stdout).unwrap();
    let shown = bench.run("cltape devices --profile probed.json --format json").expect(0);
    assert_eq!(&shown.json()["devices"][0]["probed"], probed);
}

#[test]
fn it_finds_the_limits_of_an_emulated_apu() {
    let bench = Bench::on_pocl();
    let ran = bench.run("cltape probe --emulate a6-3410mx -o apu.json").expect(0);
    assert_eq!(ran.stdout, "");
    let read = || serde_json::from_slice::<Value>(&fs::read(bench.path("apu.json")).unwrap());
    let probed = &read().unwrap()["devices"][0]["probed"];
    for placement in PLACEMENTS {
        assert_eq!(probed["allocation"][placement], refused(191 * MIB, 1, "clCreateBuffer", -61));
    }
    assert_eq!(probed["total"]["device"], refused(765 * MIB, MIB, "clCreateBuffer", -4));
    assert_eq!(probed["commit"], "at_creation");

    // The profile names PoCL, which commits at first use, so only the measurement can say this.
    let again = bench.run("cltape probe --emulate apu.json").expect(0).json();
    assert_eq!(again["devices"][0]["probed"]["total"], probed["total"]);
}

#[test]
fn a_driver_that_commits_late_refuses_the_launch() {
    let bench = Bench::on_pocl();
    let dump = "Global memory size 67108864\nMax memory allocation 16777216\n";
    fs::write(bench.path("card.txt"), dump).unwrap();
    let listing = bench.run("cltape probe --emulate card.txt").expect(0).json();
    let probed = &listing["devices"][0]["probed"];
    assert_eq!(probed["total"]["device"], refused(64 * MIB, MIB, "clEnqueueNDRangeKernel", -4));
    assert_eq!(probed["commit"], "at_first_use");
}

#[test]
fn a_crash_is_a_result() {
    let bench = Bench::on(&[Driver::Ceiling]).with("POCL_MEMORY_LIMIT", "1");
    let ran = bench.run("cltape probe").expect(0);
    ran.remarks(
        "512 MiB; with 256 MiB more, the process was killed by SIGSEGV in clEnqueueNDRange",
    );
}

#[test]
fn a_missing_device_is_an_error() {
    Bench::on_pocl().run("cltape probe --device gpu").refuses("no device matches \"gpu\"");
    Bench::on(&[]).run("cltape probe").refuses("no OpenCL device was found");
}
