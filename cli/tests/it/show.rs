//! `cltape show`, and the names that other commands give launches and arguments.

use std::fs;

use serde_json::{Value, json};

use crate::round_trip::Report;
use crate::support::{Bench, Driver, Run, column};

/// The second launch gets what only the first has computed.
const PIPELINE: &str = "
typedef float real;
typedef struct { int id; float2 at; } point;
kernel void scale(global const real *in, global real *out, real factor, int2 pair, point origin) {
    int i = get_global_id(0);
    out[i] = i == 3 ? NAN : i == 4 ? INFINITY : in[i] * factor;
}
kernel void bump(global float *out, local int *scratch, global int *none) {
    if (get_global_id(0) >= 10) out[get_global_id(0)] += 0.25f;
}
kernel void place(global point *points, write_only image2d_t picture) {
    int x = get_global_id(0), y = get_global_id(1);
    points[y * 4 + x] = (point){y * 4 + x, (float2)(x, -y)};
    write_imagef(picture, (int2)(x, y), (float4)(x, y, x == 1 && y == 0 ? NAN : 0, 1));
}
//! options -w
//! buffer in float 16 ramp
//! buffer out float 16 fresh
//! buffer points int 32 0
//! image picture 4 2
//! launch scale 16 4 in out float:0.5 bytes:01000000feffffff bytes:07000000000000000000c03f00000040
//! launch bump 16 any out local:64 null
//! launch bump 16 any out local:64 null
//! launch place 4x2 any points picture
//! read out
";

fn recorded() -> Bench {
    let bench = Bench::on_pocl();
    bench.record_kernels(PIPELINE);
    bench
}

fn without_drivers(bench: &Bench) -> Bench {
    let bare = Bench::on(&[]);
    fs::copy(bench.path("t"), bare.path("t")).unwrap();
    bare
}

fn arguments(bench: &Bench, words: &str) -> Value {
    bench.run(&format!("cltape show t --format json {words}")).expect(0).json()["arguments"].take()
}

#[track_caller]
fn assert_has(found: &Value, wanted: Value) {
    for (key, value) in wanted.as_object().unwrap() {
        assert_eq!(&found[key], value, "{key} in {found:#}");
    }
}

#[test]
fn launches_are_listed_without_a_device_and_folded_where_they_are_many() {
    let bench = without_drivers(&recorded());
    let list = bench.run("cltape show t --format json").expect(0).json();
    assert_eq!(column(&list["launches"], "launch"), [1, 2, 3, 4]);
    assert_eq!(column(&list["launches"], "kernel"), ["scale", "bump", "bump", "place"]);
    let mut calls = bench.dump("t", "call");
    calls.retain(|call| call["function"] == "clEnqueueNDRangeKernel");
    assert_eq!(column(&list["launches"], "call"), column(&calls.clone().into(), "call"));
    assert_eq!(column(&calls.into(), "launch"), [1, 2, 3, 4]);

    let long = Bench::on_pocl();
    long.record("t", "drift planted");
    let lines =
        |words| long.run(&format!("cltape show t {words}")).expect(0).stdout.lines().count();
    assert_eq!([lines(""), lines("--all"), lines("--kernel advance")], [3, 1002, 1002]);
}

#[test]
fn scalars_go_by_their_names_and_types() {
    let bench = recorded();
    let shown = arguments(&bench, "--launch 1");
    assert_has(&shown[2], json!({"name": "factor", "type": "real", "value": 0.5}));
    assert_has(&shown[3], json!({"name": "pair", "type": "int2", "value": [1, -2]}));
    assert_has(&shown[4], json!({"name": "origin", "value": {"id": 7, "at": [1.5, 2.0]}}));
    let struct_value = "{id = 7, at = (1.5, 2.0)}";
    (bench.run("cltape show t --launch 1").expect(0))
        .prints(&format!("point origin = {struct_value}"))
        .prints("at run_kernels.c:");
    (bench.run("cltape show t --launch 2").expect(0))
        .prints("int scratch = 64 B of local memory")
        .prints("int none[]: NULL");
    (bench.run("cltape dump t").expect(0))
        .prints("arg_value=0.5) = CL_SUCCESS  [device 0, kernel scale, argument real factor]")
        .prints(&format!("arg_value={struct_value})"))
        .prints("launch 4, kernel place]");
}

#[test]
fn a_buffer_is_summed_up_before_and_after_a_launch() {
    let bench = recorded();
    let after = json!({
        "elements": 16, "min": 0.0, "max": 7.75, "nan": 1, "infinite": 1,
        "changed": 6, "first_changed": 10, "largest_change": 0.25,
    });
    let shown = &arguments(&bench, "--launch bump:1 --arg out")[0];
    assert_has(shown, after);
    assert_eq!(shown["mean"], (60.0 - 1.5 - 2.0 + 1.5) / 14.0);
    assert!(shown["origin"].as_str().unwrap().starts_with("computed here by"));
    assert_has(&arguments(&bench, "--launch 2 --before")[0], json!({"max": 7.5}));
    assert_has(&arguments(&bench, "--launch 1 --before")[1], json!({"uninitialized": true}));
    let part = &arguments(&bench, "--launch 2 --arg 0 --elements 2..3")[0];
    assert_has(part, json!({"elements": 2, "values": [1.0, "NaN"], "changed": 0}));
    let bits = &arguments(&bench, "--launch 2 --arg out --as uint --elements 2")[0];
    assert_has(bits, json!({"type": "uint", "values": [1_f32.to_bits()]}));
}

#[test]
fn bytes_that_the_trace_holds_need_no_device() {
    let bench = without_drivers(&recorded());
    assert_has(&arguments(&bench, "--launch 1 --arg in")[0], json!({"max": 15.0, "changed": 0}));
    let last = &arguments(&bench, "--launch 3 --arg out")[0];
    assert_has(last, json!({"max": 8.0, "changed": null}));
    assert!(last["origin"].as_str().unwrap().starts_with("from the trace, recorded on"));
    // The read at the end shows what the third launch has left, and not the second.
    bench.run("cltape show t --launch 2").expect(2).remarks("lacks the bytes of `out`");
}

#[test]
fn a_device_that_is_named_computes_all_anew() {
    let (real, bench) = (recorded(), Bench::on_pocl().with_dead_device());
    fs::copy(real.path("t"), bench.path("t")).unwrap();
    assert_has(&arguments(&bench, "--launch 3 --arg out")[0], json!({"max": 8.0}));
    assert_has(&arguments(&bench, "--launch 3 --arg out --device 0:0")[0], json!({"max": 0.0}));
}

#[test]
fn numpy_reads_arrays_with_their_shapes_and_fields() {
    const CHECK: &str = "
import numpy
out, points, picture = (numpy.load(name + '.npy') for name in ('out', 'points', 'picture'))
assert out.shape == (2, 8) and out.dtype == 'float32' and out[1, 7] == 7.5, out
assert list(points['id']) == list(range(8)) and list(points['at'][5]) == [1, -1], points
assert picture.shape == (2, 4, 4) and list(picture[1, 3]) == [3, 1, 0, 1], picture";
    let bench = recorded();
    for words in
        ["1 --arg out --width 8 -o out", "4 --arg points -o points", "4 --arg picture -o picture"]
    {
        bench
            .run(&format!("cltape show t --launch {words}.npy"))
            .expect(0)
            .remarks("computed here");
    }
    bench.command("/usr/bin/python3 -c").arg(CHECK).run().expect(0);
}

#[test]
fn a_picture_marks_what_is_no_number() {
    let bench = recorded();
    let pixels = |words: &str| {
        bench.run(&format!("cltape show t {words} -o a.png")).expect(0);
        let file = std::io::Cursor::new(fs::read(bench.path("a.png")).unwrap());
        let (mut reader, mut rgb) = (png::Decoder::new(file).read_info().unwrap(), vec![0; 48]);
        let frame = reader.next_frame(&mut rgb).unwrap();
        ((frame.width, frame.height), rgb.as_chunks::<3>().0.to_vec())
    };
    let (size, grey) = pixels("--launch 1 --arg out --width 4");
    assert_eq!((size, grey[0], grey[15]), ((4, 4), [0; 3], [255; 3]));
    assert_eq!([grey[3], grey[4]], [[255, 0, 255], [0, 255, 255]]);
    let (size, colour) = pixels("--launch 4 --arg picture");
    assert_eq!((size, colour[1], colour[7]), ((4, 2), [255, 0, 255], [255, 85, 0]));

    bench.run("cltape show t --launch 1 --arg out -o b.png").refuses("--width");
    fs::write(bench.path("mine.png"), b"\x89PNG of my own").unwrap();
    bench.run("cltape show t --launch 4 --arg picture -o mine.png").refuses("exists and is not");
}

#[test]
fn what_is_not_there_gets_a_message_with_what_is() {
    let bench = recorded();
    for (words, message) in [
        ("--launch 5", "the trace has 4 launches, numbered from 1"),
        ("--launch 0", "the trace has 4 launches, numbered from 1"),
        ("--launch bump:3", "kernel `bump` has 2 launches"),
        ("--launch pump:1", "there are `bump`, `place`, `scale`"),
        ("--launch 2 --arg in", "it has `out`, `scratch`, `none`"),
        ("--launch 2 --arg out --elements 16..", "has 16 elements, numbered from 0"),
        ("--launch 1 --arg factor -o a.npy", "no buffer or image, but 0.5"),
        ("--launch 1 --arg out --width 5 -o a.npy", "do not make whole rows of 5"),
    ] {
        bench.run(&format!("cltape show t {words}")).refuses(message);
    }
    bench.run("cltape record --no-data -o bare -- run_kernels k.cl").expect(0);
    let bare = bench.run("cltape show bare --launch 1").expect(2);
    bare.remarks("recorded with --no-data").prints("real factor = 0.5");
    bench.run("cltape cut bare --launches 1 -o cut").refuses("recorded with --no-data");
    bench.run("cltape redact t -o plain").expect(0);
    bench.run("cltape show plain --launch 1").expect(2).remarks("or redacted");
}

#[test]
fn the_inputs_of_a_launch_that_crashes_are_still_shown() {
    let bench = Bench::on_pocl();
    let (trace, _) = bench.trace_with("", &bench.command("histories accumulated 20"), 139);
    fs::rename(trace, bench.path("t")).unwrap();
    let launch = "--launch fault_at_goal:1";
    assert_has(&arguments(&bench, &format!("{launch} --before"))[0], json!({"max": 20}));
    bench.run(&format!("cltape show t {launch}")).expect(2).remarks("SIGSEGV");
}

#[test]
fn a_difference_names_the_argument_and_the_launch() {
    let (real, bench) = (Bench::on_pocl(), Bench::on(&[Driver::Pocl, Driver::Oclgrind]));
    real.record("t", "drift planted");
    fs::copy(real.path("t"), bench.path("t")).unwrap();
    let diff = "cltape diff t --device pocl --device oclgrind";
    bench.run(diff).expect(1).prints("bytes of `data`").prints("at:         launch 618, call");
    (Report::of(bench.run(&format!("{diff} --format json"))).has("/problem/launch/launch", 618))
        .has("/problem/difference/argument", "data");
}
