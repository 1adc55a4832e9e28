//! Extensions that no installed driver has, on `libextended.so` and on a driver without them.

use cltape_format::read::EventKind;
use cltape_format::record::Fact;
use serde_json::json;

use crate::forgery::forge;
use crate::support::{Bench, Driver, Run};

fn extended() -> Bench {
    Bench::on(&[Driver::Extended])
}

#[test]
fn imported_memory_replays_as_plain_memory_with_its_results() {
    let (bench, plain) = (extended(), Bench::on_pocl());
    for name in ["gl-buffer", "external", "unacquired", "arm", "textures", "turns"] {
        let scenario = format!("imports {name}");
        let trace = bench.unnoticed_trace_of(&scenario);
        let report = bench.replay(&trace).about(&scenario).matches_wholly();
        assert!(!report.json.to_string().contains("got descriptor"), "{scenario}");
        let report = plain.replay(&trace).about(&scenario).matches_wholly();
        report.assert_export_agrees(&plain, &trace);
        report.assert_dead_device_shows(&trace);
        bench.command("cltape analyze").arg(&trace).run().expect(0).prints("no findings");
    }
}

#[test]
fn a_launch_on_imported_memory_can_be_cut() {
    let bench = extended();
    bench.record("t", "imports gl-buffer");
    bench.run("cltape cut t --launches 2 -o cut").expect(0);
    Bench::on_pocl().replay(&bench.path("cut")).matches_wholly();
}

#[test]
fn a_descriptor_behind_a_list_of_devices_is_recorded() {
    let bench = extended();
    bench.record("t", "imports external").remarks("the driver got descriptor");
    let calls = bench.dump("t", "call");
    let creation =
        calls.iter().find(|it| it["function"] == "clCreateBufferWithProperties").unwrap();
    let properties = creation["arguments"]["properties"].as_object().unwrap();
    assert_eq!(properties["0x2051"], json!(["#2"]));
    assert!(properties["0x2060"].is_number());
    assert_eq!(creation["outputs"]["imported"], json!({"size": 4096}));
}

#[test]
fn without_its_contents_an_import_is_not_replayed() {
    let bench = extended();
    bench.run("cltape record --no-data -o t -- imports external").expect(0);
    let report = bench.replay(&bench.path("t")).is("incomplete");
    assert!(!report.says("/problem/message", "external memory").json.to_string().contains("got d"));
    bench.run("cltape export t -o out").refuses("external memory");

    let gated = bench.unnoticed_trace_of("imports gated");
    bench.replay(&gated).is("incomplete").says("/problem/message", "could not be read");
}

#[test]
fn nor_is_one_that_had_failed() {
    let bench = extended();
    bench.replay(&bench.trace_of("imports refused")).matches().says("/notes", "not issued again");
}

#[test]
fn each_replays_on_its_driver_and_most_on_any() {
    let (bench, plain) = (extended(), Bench::on_pocl());
    for name in ["semaphore", "nv-buffer", "arm-svm", "mip-levels"] {
        let scenario = format!("extensions {name}");
        let trace = bench.unnoticed_trace_of(&scenario);
        bench.replay(&trace).about(&scenario).matches_wholly().assert_export_agrees(&bench, &trace);
        bench.command("cltape analyze").arg(&trace).run().expect(0).prints("no findings");
        if name != "mip-levels" {
            plain.replay(&trace).about(&scenario).matches_wholly().assert_dead_device_shows(&trace);
        }
    }
}

#[test]
fn a_device_without_mip_levels_is_named_before_the_replay() {
    let bench = extended();
    let trace = bench.trace_of("extensions mip-levels");
    Bench::on(&[Driver::Oclgrind])
        .replay(&trace)
        .says("/obstacles", "no support for cl_khr_mipmap_image");
}

#[test]
fn a_signal_without_its_wait_orders_nothing() {
    assert!(
        extended().rules_broken_by("extensions semaphore unawaited").contains(&json!("queue-race"))
    );
}

#[test]
fn a_cut_leaves_out_a_wait_whose_signal_is_gone() {
    let bench = extended();
    bench.record("t", "extensions semaphore");
    bench.run("cltape cut t --launches 2..5 -o cut").expect(0);
    Bench::on_pocl().replay(&bench.path("cut")).matches();
}

#[test]
fn a_recorder_that_did_not_know_a_function_may_have_missed_its_calls() {
    let bench = extended();
    bench.record("new", "extensions nv-buffer");
    let old = forge(&bench.path("new"), |event, _| {
        if let EventKind::Fact(fact) = event
            && let Fact::Process(process) = &mut **fact
        {
            process.last_function = None;
        }
        true
    });
    bench
        .command("cltape analyze")
        .arg(old)
        .run()
        .prints("calls of clCreateBufferNV may be missing");
}

#[test]
fn a_kernel_is_created_again_where_a_buffer_may_not_follow_a_pointer() {
    let pocl = Bench::on_pocl();
    let trace = pocl.trace_of("portability pointer-then-buffer");
    pocl.replay(&trace).matches_wholly().has("/adaptations", json!([]));
    let coarse = Bench::on(&[Driver::Coarse]);
    let replayed = coarse.replay(&trace).matches_wholly();
    replayed
        .says("/adaptations", "a kernel was created again")
        .has("/driver_output", "references to kernels: 0");
}
