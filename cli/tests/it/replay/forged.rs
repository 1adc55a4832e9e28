//! No number in a trace makes the player, an exported program, or a driver that trusts them, touch
//! the wrong memory.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use cltape_format::api::{Arg, Function, Kind, ObjectType, Returns};
use cltape_format::read::EventKind;
use cltape_format::record::Fact;
use cltape_format::{Call, Outcome, Value};

use crate::forgery::{entry_of, forge, set, with_arguments};
use crate::support::{Bench, Run};

/// Kernels may touch what they like, and take long to build, so these traces have none.
fn transfers_of(bench: &Bench, scenario: &str) -> PathBuf {
    let is_code = |of| matches!(of, ObjectType::Program | ObjectType::Kernel);
    let is_about_code = |call: &Call| {
        let spec = call.function.spec();
        matches!(spec.returns, Returns::New(of) if is_code(of))
            || spec.params.iter().any(|param| matches!(param.kind, Kind::Handle(of) if is_code(of)))
    };
    let forged = forge(&bench.trace_of(scenario), |event, _| match event {
        EventKind::Enter(call) | EventKind::Exit(call) => {
            // A marker in a launch's place gives the event that others wait for.
            if call.function == Function::clEnqueueNDRangeKernel {
                into_marker(Rc::make_mut(call));
            }
            !is_about_code(call)
        }
        EventKind::Fact(fact) => !matches!(**fact, Fact::Kernel(_) | Fact::Build(_)),
        EventKind::Ended(_) => true,
    });
    let path = forged.with_extension("transfers");
    std::fs::rename(forged, &path).unwrap();
    path
}

fn into_marker(launch: &mut Call) {
    let marker = Function::clEnqueueMarkerWithWaitList;
    launch.values =
        marker.spec().params.iter().map(|p| launch.args().get(p.name).clone()).collect();
    launch.function = marker;
    if let Outcome::Returned { value, .. } = &mut launch.outcome {
        value
            .outputs
            .iter_mut()
            .for_each(|(at, _)| *at = marker.position(Arg::event).unwrap() as u8);
    }
}

#[track_caller]
fn is_refused(bench: &Bench, forged: &Path, function: Function, reason: &str) {
    let report = bench.replay(forged).about(reason).has("/problem/function", function.name());
    report.is("incomplete").says("/problem/message", reason);
    let exported = bench.command("cltape export -o out").arg(forged).run();
    exported.remarks(&format!("{function}, cannot be exported")).refuses(reason);
}

#[test]
fn sizes_and_offsets_are_checked_before_the_driver_sees_them() {
    use {Arg::*, Value::Int};
    let list = |numbers: &[u64]| numbers.iter().copied().collect::<Value>();
    let wraps = 0_u64.wrapping_sub(64);
    let lies = [
        (
            "transfers blocking",
            Function::clEnqueueWriteBuffer,
            size,
            Int(8),
            "does not have the size",
        ),
        (
            "transfers blocking",
            Function::clEnqueueWriteBuffer,
            size,
            Int(1 << 40),
            "outside its `buffer`",
        ),
        (
            "transfers blocking",
            Function::clEnqueueReadBuffer,
            offset,
            Int(wraps),
            "outside its `buffer`",
        ),
        ("transfers blocking", Function::clEnqueueReadBuffer, blocking, Int(1 << 32), "32 bits"),
        ("transfers blocking", Function::clEnqueueReadBuffer, num_events, Int(1 << 40), "32 bits"),
        (
            "events learn-by-wait",
            Function::clWaitForEvents,
            num_events,
            Int(1000),
            "shorter than its count",
        ),
        (
            "transfers rect-pitches",
            Function::clEnqueueReadBufferRect,
            buffer_row_pitch,
            Int(1 << 62),
            "outside",
        ),
        (
            "transfers rect-pitches",
            Function::clEnqueueReadBufferRect,
            host_row_pitch,
            Int(u64::MAX),
            "layout",
        ),
        (
            "transfers rect-pitches",
            Function::clEnqueueWriteBufferRect,
            region,
            list(&[1]),
            "outside",
        ),
        ("transfers fill", Function::clEnqueueFillBuffer, pattern_size, Int(0), "pattern"),
        (
            "transfers fill",
            Function::clEnqueueFillBuffer,
            pattern,
            Value::bytes(&[]),
            "not captured",
        ),
        (
            "transfers sub-buffers",
            Function::clCreateSubBuffer,
            buffer_create_info,
            list(&[wraps, 128]),
            "outside",
        ),
        ("maps write", Function::clEnqueueMapBuffer, offset, Int(wraps), "outside its `buffer`"),
        (
            "images 3d",
            Function::clEnqueueReadImage,
            origin,
            list(&[0, u64::MAX, 0]),
            "outside its `image`",
        ),
        ("svm coarse", Function::clEnqueueSVMMap, size, Int(1 << 30), "program's own memory"),
    ];
    let bench = Bench::on_pocl();
    for same in lies.chunk_by(|one, other| one.0 == other.0) {
        let real = bench.trace_of(same[0].0);
        for (_, function, arg, lie, reason) in same {
            let forged = with_arguments(&real, *function, &[(*arg, lie.clone())]);
            is_refused(&bench, &forged, *function, reason);
        }
    }
}

#[test]
fn an_object_cannot_pass_for_another() {
    let bench = Bench::on_pocl();
    let real = bench.trace_of("transfers blocking");
    let forged = forge(&real, |event, _| {
        if let Some(read) = entry_of(event, Function::clEnqueueReadBuffer) {
            set(read, Arg::buffer, read.args().get(Arg::queue).clone());
        }
        true
    });
    is_refused(&bench, &forged, Function::clEnqueueReadBuffer, "is no memory object");
    let forged = forge(&real, |event, _| {
        if let EventKind::Exit(call) = event
            && call.function == Function::clCreateBuffer
            && let Call { values, outcome: Outcome::Returned { value, .. }, .. } =
                Rc::make_mut(call)
        {
            value.result = values[0].clone();
        }
        true
    });
    is_refused(&bench, &forged, Function::clCreateBuffer, "exists already");
}

#[test]
fn a_number_is_not_passed_for_a_buffer_whatever_the_trace_says_of_the_kernel() {
    let bench = Bench::on_pocl();
    let forged = forge(&bench.trace_of("processes plain"), |event, _| {
        if let Some(call) = entry_of(event, Function::clSetKernelArg)
            && call.args().int(Arg::arg_index) == 0
        {
            set(call, Arg::arg_value, Value::bytes(&[0x41; 8]));
        } else if let EventKind::Fact(fact) = event
            && let Fact::Kernel(kernel) = &mut **fact
            && let Some(details) = &mut kernel.details
        {
            let number = cltape_format::facts::KernelParam {
                name: "number".to_owned(),
                type_name: "ulong".to_owned(),
                address_space: opencl_sys::CL_KERNEL_ARG_ADDRESS_PRIVATE,
                access: 0,
                qualifiers: 0,
            };
            details.params = Some(vec![number; 2]);
        }
        true
    });
    bench.replay(&forged).is("incomplete").says("/problem/message", "never saw created");
}

#[test]
fn a_stale_sampler_is_not_passed_as_an_address() {
    let (bench, mut samplers) = (Bench::on_pocl(), Vec::new());
    let forged = forge(&bench.trace_of("images samplers"), |event, _| {
        if let Some(call) = entry_of(event, Function::clCreateSampler) {
            samplers.extend(call.result().object());
        } else if let Some(call) = entry_of(event, Function::clSetKernelArg)
            && let Value::Lookalike(address, id) = *call.args().get(Arg::arg_value)
            && samplers.contains(&id)
        {
            set(call, Arg::arg_value, Value::bytes(&address.to_ne_bytes()));
        }
        true
    });
    is_refused(&bench, &forged, Function::clSetKernelArg, "had been released");
}

#[test]
fn a_binary_is_not_rebuilt_from_endless_parts() {
    let (bench, other_device) = (Bench::on_pocl(), Bench::on_pocl().with("POCL_DEVICES", "basic"));
    let trace = bench.trace_of("programs shared-parts");
    is_refused(&other_device, &trace, Function::clCreateProgramWithBinary, "too many parts");
}

/// Two maps of the same bytes are unmapped before the program learns that the first is done.
#[test]
fn a_map_that_has_ended_is_not_looked_at() {
    let bench = Bench::on_pocl();
    let (mut maps, mut unmaps, mut first, mut has_read) = (0, 0, None, false);
    let forged = forge(&bench.trace_of("maps same-address"), |event, _| {
        if let Some(map) = entry_of(event, Function::clEnqueueMapBuffer) {
            set(map, Arg::blocking, Value::Int(0));
            maps += 1;
        }
        unmaps += u32::from(entry_of(event, Function::clEnqueueUnmapMemObject).is_some());
        has_read |= entry_of(event, Function::clEnqueueReadBuffer).is_some();
        match event {
            EventKind::Enter(call) | EventKind::Exit(call) => match call.function {
                Function::clEnqueueMapBuffer => maps <= 2,
                Function::clEnqueueUnmapMemObject => unmaps <= 2,
                function => function != Function::clFinish,
            },
            EventKind::Fact(fact) => match &mut **fact {
                Fact::Done(done) => {
                    *done = first.get_or_insert_with(|| done.clone()).clone();
                    has_read
                }
                _ => true,
            },
            EventKind::Ended(_) => true,
        }
    });
    bench.replay(&forged).has("/checks/exact", 0).has("/checks/different", 0).is("match");
    let main = std::fs::read_to_string(bench.export(&forged).join("main.c")).unwrap();
    assert!(!main.contains("EXPECT("), "{main}");
}

/// Calls `visit` with each number of an event.
fn each_number(event: &mut EventKind, visit: &mut dyn FnMut(&mut u64)) {
    fn within(value: &mut Value, visit: &mut dyn FnMut(&mut u64)) {
        match value {
            Value::Int(number) | Value::Memory(number, _) => visit(number),
            Value::Object(id) => visit(&mut id.0),
            Value::List(list) => list.iter_mut().for_each(|value| within(value, visit)),
            _ => {}
        }
    }
    match event {
        EventKind::Enter(call) => {
            Rc::make_mut(call).values.iter_mut().for_each(|v| within(v, visit))
        }
        EventKind::Exit(call) => {
            if let Outcome::Returned { value, .. } = &mut Rc::make_mut(call).outcome {
                within(&mut value.result, visit);
                value.outputs.iter_mut().for_each(|(_, output)| within(output, visit));
            }
        }
        EventKind::Fact(fact) => {
            if let Fact::Seen(snapshot) | Fact::Stored(snapshot) = &mut **fact {
                visit(&mut snapshot.address);
            }
        }
        EventKind::Ended(_) => {}
    }
}

/// SplitMix64.
fn random(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

fn mutated(number: u64, state: &mut u64) -> u64 {
    let power = 1 << (random(state) % 64);
    let small = 1 << (random(state) % 14);
    let choices = [
        0,
        number.wrapping_add(1),
        number.wrapping_sub(1),
        number.wrapping_add(small),
        number.wrapping_sub(small),
        number.wrapping_mul(2),
        number ^ power,
        0_u64.wrapping_sub(small),
    ];
    choices[random(state) as usize % choices.len()]
}

/// Changes one number of what a scenario does with memory, in each round. `FORGERIES` in the
/// environment asks for more rounds.
fn survives_mutations(scenarios: &[&str]) {
    let rounds = std::env::var("FORGERIES").map_or(12, |rounds| rounds.parse().unwrap());
    let (bench, mut refused) = (Bench::on_pocl(), 0);
    let is_target = |event: &EventKind| match event {
        EventKind::Enter(call) | EventKind::Exit(call) => {
            ["Buffer", "Image", "Mem", "SVM"].iter().any(|part| call.function.name().contains(part))
        }
        _ => true,
    };
    for scenario in scenarios {
        let (real, mut count) = (transfers_of(&bench, scenario), 0);
        forge(&real, |event, _| {
            if is_target(event) {
                each_number(event, &mut |_| count += 1);
            }
            true
        });
        for seed in 0..rounds {
            let (mut state, mut index, mut change) = (seed, 0, String::new());
            let chosen = random(&mut state) % count;
            let forged = forge(&real, |event, _| {
                if is_target(event) {
                    each_number(event, &mut |number| {
                        if index == chosen {
                            let before = std::mem::replace(number, mutated(*number, &mut state));
                            change = format!("{scenario}, seed {seed}: {before} became {number}");
                        }
                        index += 1;
                    });
                }
                true
            });
            let report = bench.replay(&forged).json;
            // PoCL ends the process on purpose over some valid calls, such as for a mipmap.
            let has_given_up = report["problem"]["log"].to_string().contains("is unimplemented");
            assert!(report["outcome"] != "crashed" || has_given_up, "{change}: {report:#}");
            // A crash in a rerun with a pattern is only a note.
            assert!(
                !report["notes"].to_string().contains("the replay was"),
                "{change}: {report:#}"
            );
            refused += u32::from(report["outcome"] == "incomplete");
        }
    }
    assert!(refused > 0);
}

#[test]
fn mutated_transfers_crash_nothing() {
    survives_mutations(&["transfers rect-pitches", "transfers fill", "transfers sub-buffers"]);
}

#[test]
fn mutated_maps_and_shared_memory_crash_nothing() {
    survives_mutations(&["maps write", "transfers use-host-ptr", "svm coarse", "svm fine"]);
}

#[test]
fn mutated_images_crash_nothing() {
    survives_mutations(&["images 3d", "images maps", "images host-pitches"]);
}
