//! `cltape export`: the folder builds, and its program shows what the recording did. The tests of
//! `replay` export every scenario, and the slow tests the corpus.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cltape_format::api::{Arg, Function};
use cltape_format::read::EventKind;
use cltape_format::record::Fact;
use cltape_format::{Call, Value};

use crate::forgery::{entry_of, forge, set, with_failures};
use crate::support::{Bench, Driver, Run, wait_until};

fn exported(bench: &Bench, options: &str, program: &str, status: i32) -> PathBuf {
    bench.export(&bench.trace_with(options, &bench.command(program), status).0)
}

fn text(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

#[test]
fn correct_programs_pass_with_their_results_compared() {
    let bench = Bench::on_pocl().with("POCL_DEVICES", "pthread pthread");
    for program in ["random_calls 1", "first_gpu"] {
        let trace = bench.trace_of(program);
        bench.replay(&trace).about(program).matches().assert_export_agrees(&bench, &trace);
    }
}

#[test]
fn a_crash_crashes_and_the_folder_reads_as_a_bug_report() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    let folder = exported(&bench, "", "private_array --local-size 1024", 139);
    bench.repro(&folder, "").expect(-11).prints("as recorded");
    let (main, report) = (text(&folder, "main.c"), text(&folder, "README.md"));
    assert!(main.contains("grids_buffer = CREATE(clCreateBuffer, context, CL_MEM_WRITE_ONLY,"));
    assert!(main.contains("SET_ARG(walk_kernel, 1, cl_uint, 8192); // steps"), "{main}");
    assert!(text(&folder, "kernels/walk.cl").contains("uint visits[CELLS];"));
    for fact in ["error[private-array]", "killed by SIGSEGV", "POCL_MEMORY_LIMIT=1", "driver:"] {
        assert!(report.contains(fact), "{fact} in {report}");
    }
}

#[test]
fn a_refused_allocation_fails_only_where_it_is_refused_again() {
    let small = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    let folder = exported(&small, "", "apu_limit", 1);
    small.repro(&folder, "").expect(1).prints("clCreateBuffer failed with CL_INVALID_BUFFER_SIZE");
    Bench::on_pocl().repro(&folder, "").expect(0).prints("clCreateBuffer succeeded");
}

#[test]
fn probing_is_no_failure() {
    let bench = Bench::on_pocl();
    for program in ["failures probes", "failures build-fallback"] {
        bench.repro(&exported(&bench, "", program, 0), "").expect(0);
    }
}

#[test]
fn another_driver_fails_for_a_wrong_result_and_for_nothing_else() {
    let (pocl, both) = (Bench::on_pocl(), Bench::on(&[Driver::Oclgrind, Driver::Pocl]));
    let folder = exported(&pocl, "", "unportable version-amid-unwritten", 0);
    both.repro(&folder, "").expect(0).prints("as recorded");
    both.repro(&folder, "OCLGRIND").expect(1).prints("1 element differs");
    both.repro(&folder, "no-such-device").expect(2).remarks("none of these devices");
    Bench::on(&[]).repro(&folder, "").expect(2).remarks("no OpenCL device");

    let oclgrind = Bench::on(&[Driver::Oclgrind]);
    for (program, status) in [("drift struct-rounding", 0), ("drift struct-integer", 1)] {
        let ran = oclgrind.repro(&exported(&pocl, "", program, 0), "").expect(status);
        ran.prints("not the recorded one").prints("read-backs: 0 exact");
    }
}

#[test]
fn bytes_that_were_never_written_do_not_count() {
    // The C library fills fresh memory with this byte's complement.
    let [first, second] = ["1", "2"].map(|byte| Bench::on_pocl().with("MALLOC_PERTURB_", byte));
    let folder = exported(&first, "", "transfers unwritten", 0);
    second.repro(&folder, "").expect(0).prints("0 different, 1 skipped");
}

#[test]
fn repeats_become_a_loop() {
    let bench = Bench::on_pocl();
    let folder = exported(&bench, "", "load launches 999", 0);
    let main = text(&folder, "main.c");
    assert!(main.contains("i < 999; i++") && main.lines().count() < 80, "{main}");
    bench.repro(&folder, "").expect(0);
}

#[test]
fn many_small_uploads_share_a_file_and_stay_in_a_loop() {
    let bench = Bench::on_pocl();
    let folder = exported(&bench, "", "load small-uploads 2000", 0);
    let main = text(&folder, "main.c");
    assert!(
        main.contains("load_part(\"data/data-parts\", ") && main.lines().count() < 80,
        "{main}"
    );
    // The three read-backs keep a file each.
    assert_eq!(fs::read_dir(folder.join("data")).unwrap().count(), 5);
    bench.repro(&folder, "").expect(0).prints("read-backs: 3 exact");

    let parts = folder.join("data/data-parts.bin");
    let mut bytes = fs::read(&parts).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&parts, &bytes).unwrap();
    bench.repro(&folder, "").expect(1).prints("1 element differs");
    fs::write(&parts, &bytes[..bytes.len() - 1]).unwrap();
    bench.repro(&folder, "").expect(2).remarks("data/data-parts.bin").remarks("too short");
}

#[test]
fn processes_hold_their_memory_at_the_same_time() {
    let (bench, card) = (Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1"), Bench::on_cards());
    let ran = card.repro(&exported(&bench, "", "two_processes", 0), "");
    ran.expect(1).prints("CL_MEM_OBJECT_ALLOCATION_FAILURE");
    let ran = card.repro(&exported(&bench, "", "two_processes --fixed", 0), "");
    ran.expect(0).prints("process 2: PASSED");
}

#[test]
fn a_launch_that_ran_out_of_memory_waits_for_its_turn() {
    let (bench, launch) = (Bench::on_pocl(), Function::clEnqueueNDRangeKernel);
    let real = bench.trace_of("processes child-before-first-use");
    let forged = with_failures(&real, launch, opencl_sys::CL_MEM_OBJECT_ALLOCATION_FAILURE);
    let main = text(&bench.export(&forged), "main.c");
    let (before, _) = main.split_once("status = clEnqueueNDRangeKernel").unwrap();
    assert!(before.rfind("wait_for_others(") > before.rfind("clCreateBuffer"), "{main}");
}

#[test]
fn what_a_user_event_holds_is_released_after_it() {
    let bench = Bench::on_pocl();
    let main = text(&exported(&bench, "", "events released-behind-gate", 0), "main.c");
    assert!(main.find("clSetUserEventStatus").unwrap() < main.find("clReleaseMemObject").unwrap());
}

/// It could succeed there, and end what later calls use.
#[test]
fn a_failed_release_of_a_live_object_is_not_made_again() {
    let bench = Bench::on_pocl();
    let real = bench.trace_of("transfers blocking");
    let forged =
        with_failures(&real, Function::clReleaseMemObject, opencl_sys::CL_OUT_OF_RESOURCES);
    const NOTE: &str = "a failed clReleaseMemObject was not issued again";
    bench.replay(&forged).matches().says("/notes", NOTE);
    let folder = bench.export(&forged);
    assert!(!text(&folder, "main.c").contains("clReleaseMemObject"));
    assert!(text(&folder, "README.md").contains(NOTE));
}

#[test]
fn a_wait_that_never_ended_hangs() {
    let bench = Bench::on_pocl();
    let folder = exported(&bench, "--timeout 3", "endings gate", 124);
    let mut record = bench.command("cltape record -o again --");
    let _running = record.arg(folder.join("repro")).start();
    // A call that the trace still shows as unfinished is one that the program is in.
    wait_until(|| {
        let ran = bench.run("cltape info again --format json");
        ran.status == 0 && ran.json()["unfinished"][0]["function"] == "clWaitForEvents"
    });
}

#[test]
fn without_data_nothing_is_compared() {
    let bench = Bench::on_pocl();
    let folder = exported(&bench, "--no-data", "transfers non-blocking", 0);
    assert!(!bench.repro(&folder, "").expect(0).stdout.contains("read-backs"));
    assert!(!folder.join("data").exists());
}

#[test]
fn what_cannot_be_exported_is_named_and_leaves_nothing() {
    let bench = Bench::on_pocl();
    bench.record("t", "unportable native");
    bench.run("cltape export t -o out").refuses("clEnqueueNativeKernel, cannot be exported");
    assert_eq!(fs::read_dir(bench.path("")).unwrap().count(), 1);
}

#[test]
fn a_copy_that_claims_endless_rows_is_not_followed_row_by_row() {
    let bench = Bench::on_pocl();
    let mut has_launched = false;
    let forged = forge(&bench.trace_of("processes plain"), |event, _| {
        has_launched |= entry_of(event, Function::clEnqueueNDRangeKernel).is_some();
        if let EventKind::Enter(call) | EventKind::Exit(call) = event
            && has_launched
            && call.function == Function::clEnqueueReadBuffer
        {
            into_copy_of_rows(Rc::make_mut(call), 1 << 40);
        }
        !matches!(event, EventKind::Fact(fact) if matches!(**fact, Fact::Done(_)))
    });
    let ran = bench.command("cltape export -o out").arg(forged).run();
    ran.refuses("clEnqueueCopyBufferRect, cannot be exported: it reaches outside");
}

fn into_copy_of_rows(read: &mut Call, rows: u64) {
    let [queue, buffer] = [Arg::queue, Arg::buffer].map(|arg| read.args().get(arg).clone());
    read.function = Function::clEnqueueCopyBufferRect;
    read.values = vec![Value::Null; read.function.spec().params.len()];
    let list = |numbers: [u64; 3]| numbers.into_iter().collect::<Value>();
    for (arg, value) in [
        (Arg::queue, queue),
        (Arg::src_buffer, buffer.clone()),
        (Arg::dst_buffer, buffer),
        (Arg::src_origin, list([0, 0, 0])),
        (Arg::dst_origin, list([1, 0, 0])),
        (Arg::region, list([1, rows, 1])),
        (Arg::src_row_pitch, Value::Int(2)),
        (Arg::dst_row_pitch, Value::Int(2)),
    ] {
        set(read, arg, value);
    }
}

#[test]
fn only_a_new_or_empty_folder_is_written_and_no_driver_is_needed() {
    let bench = Bench::on_pocl();
    bench.record("t", "transfers blocking");
    let trace = fs::read(bench.path("t")).unwrap();
    for occupied in ["t", "."] {
        bench.run(&format!("cltape export t -o {occupied}")).refuses("is not an empty folder");
    }
    assert_eq!(fs::read(bench.path("t")).unwrap(), trace);
    let driverless = Bench::on(&[]);
    driverless.command("cltape export -o .").arg(bench.path("t")).run().expect(0);
    assert!(driverless.path("CMakeLists.txt").exists());
}

#[test]
fn a_traces_text_stays_text() {
    let bench = Bench::on_pocl().with("POCL_NOTE", "\n```\n# Heading");
    let mut program = bench.command("queue_races event");
    program.arg("-DA=\"*/??/\\\"$(x)%s\" -o stolen");
    let folder = bench.export(&bench.trace_with("", &program, 1).0);
    let (main, report) = (text(&folder, "main.c"), text(&folder, "README.md"));
    assert!(main.contains(r#"-DA=\"*/\?\?/\\\"$(x)%s\""#) && !main.contains("stolen"), "{main}");
    assert!(report.contains("Heading") && !report.contains("\n# Heading"), "{report}");
}
