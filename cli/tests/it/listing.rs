//! What `info` and `dump` say of a trace.

use serde_json::{Value, json};

use crate::support::{Bench, Run, column};

fn first<'a>(calls: &'a [Value], function: &str) -> &'a Value {
    let found = calls.iter().find(|call| call["function"] == function);
    found.unwrap_or_else(|| panic!("no call of {function}"))
}

#[test]
fn info_and_dump_count_the_same_calls() {
    let bench = Bench::on_pocl();
    bench.record("t", "events threads");
    let (info, calls) = (bench.info("t"), bench.dump("t", "call"));
    assert_eq!(info["calls"], calls.len());
    for (function, count) in info["functions"].as_object().unwrap() {
        assert_eq!(*count, calls.iter().filter(|call| call["function"] == *function).count());
    }
    for (index, call) in calls.iter().enumerate() {
        assert_eq!(call["call"], index + 1);
        assert!(call["entered"].as_u64() < call["exited"].as_u64(), "{call}");
    }
    assert!(calls.is_sorted_by_key(|call| call["entered"].as_u64()));
    assert!(calls.iter().any(|call| call["thread"] != calls[0]["thread"]));
}

#[test]
fn calls_are_tied_to_their_devices_kernels_and_sizes() {
    let bench = Bench::on_pocl().with("POCL_DEVICES", "pthread pthread");
    bench.record("t", "first_gpu");
    let calls = bench.dump("t", "call");
    let upload = first(&calls, "clEnqueueWriteBuffer");
    assert_eq!((&upload["devices"], &upload["bytes"]), (&json!([0]), &json!(8 << 20)));
    let launch = first(&calls, "clEnqueueNDRangeKernel");
    assert_eq!(launch["devices"], json!([1]));
    assert_eq!(launch["kernel"], first(&calls, "clCreateKernel")["arguments"]["kernel_name"]);
    let buffer = first(&calls, "clCreateBuffer");
    assert_eq!(buffer["devices"], json!([0, 1]));
    assert_eq!(buffer["arguments"]["flags"], "CL_MEM_READ_ONLY");
    assert_eq!(buffer["result"], upload["arguments"]["buffer"]);
    assert_eq!(buffer["result"], first(&calls, "clSetKernelArg")["arguments"]["arg_value"]);

    let info = bench.info("t");
    assert_eq!(column(&info["devices"], "device"), [0, 1]);
    assert_ne!(info["devices"][0]["identity"], info["devices"][1]["identity"]);
    assert!(info["transferred_bytes"].as_u64() > Some(8 << 20));
    assert!(info["stored_bytes"].as_u64() < Some(1 << 20), "equal blocks are stored once");
    bench.run("cltape info t").prints("Process 1: first_gpu").prints("Device 1: pthread");
    bench.run("cltape dump t").prints("= CL_SUCCESS  [device 0, 8 MiB]");
}

#[test]
fn a_failed_build_shows_its_error_by_name_and_its_log() {
    let bench = Bench::on_pocl();
    bench.record("t", "programs failed-build");
    let calls = bench.dump("t", "call");
    let build = first(&calls, "clBuildProgram");
    assert_eq!(
        (&build["status"], &build["error"]),
        (&json!(-11), &json!("CL_BUILD_PROGRAM_FAILURE"))
    );
    let outcome = &bench.dump("t", "build")[0];
    assert_eq!(outcome["succeeded"], false);
    assert!(outcome["log"].as_str().unwrap().contains("error"));
    bench.run("cltape dump t").prints("= CL_BUILD_PROGRAM_FAILURE").prints("build: program=#");
}

#[test]
fn a_done_point_names_its_read() {
    let bench = Bench::on_pocl();
    bench.record("t", "events learn-by-wait");
    let calls = bench.dump("t", "call");
    let is_read = |call: &&Value| {
        call["function"] == "clEnqueueReadBuffer" && call["arguments"]["blocking"] == false
    };
    let read = calls.iter().find(is_read).unwrap();
    let done = bench.dump("t", "done").into_iter().find(|done| done["of_call"] == read["call"]);
    assert_eq!(done.unwrap()["data"]["bytes"], read["bytes"]);
}

#[test]
fn flags_images_and_properties_are_spelt_out() {
    let bench = Bench::on_pocl();
    bench.record("flags", "transfers migrate");
    bench.run("cltape dump flags").prints("flags=CL_MIGRATE_MEM_OBJECT_HOST, ");
    bench.record("images", "images 2d");
    bench.run("cltape dump images").prints("{order=CL_RGBA").prints("{type=CL_MEM_OBJECT_IMAGE2D");
    bench.record("properties", "devices property-lists");
    bench.run("cltape dump properties").prints("{CL_QUEUE_PROPERTIES=CL_QUEUE_");
}

#[test]
fn info_names_what_cannot_be_replayed_and_what_is_not_recorded() {
    let bench = Bench::on_pocl();
    bench.record("native", "unportable native");
    assert_eq!(bench.info("native")["unreplayable"]["clEnqueueNativeKernel"]["calls"], 1);
    bench.run("cltape info native").prints("Cannot be replayed").prints("native kernel");

    bench.record("unknown", "bad_calls unknown-extension");
    let unknown = bench.info("unknown")["unknown_extensions"].take();
    let name = unknown.as_object().unwrap().keys().next().unwrap();
    bench.run("cltape info unknown").prints(name);
    bench.record("known", "command_buffers rerun");
    assert_eq!(bench.info("known")["unknown_extensions"], json!({}));
}

#[test]
fn text_from_a_trace_cannot_steer_the_terminal() {
    let hostile = "\u{1b}[2J\u{9b}\u{202e}\u{7f}";
    let bench = Bench::on_pocl().with("POCL_NOTE", hostile);
    bench.command("cltape record -o t -- processes plain").arg(hostile).run().expect(0);
    for reader in ["info", "info --format json", "dump", "dump --format jsonl"] {
        let ran = bench.run(&format!("cltape {reader} t")).expect(0).prints("[2J");
        assert!(!ran.stdout.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{7f}']), "{reader}");
    }
    assert_eq!(bench.info("t")["process_list"][0]["command"][2], hostile);
}

#[test]
fn dump_is_quiet_when_its_reader_leaves() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t -- endings kill 20000").expect(137);
    for format in ["text", "jsonl", "perfetto"] {
        let script = format!("set -o pipefail; cltape dump t --format {format} | head -n 1");
        assert_eq!(bench.command("bash -c").arg(script).run().expect(0).stderr, "");
    }
}
