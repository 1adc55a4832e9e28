//! Polls that are only counted, and uploads that are hashed beside the driver's work.

use std::fs;

use cltape_format::api::{Arg, Function};
use cltape_format::read::{EventKind, Trace};
use cltape_format::write::{Answer, Lane, Question, TraceFile};
use cltape_format::{Args, Outcome, Return, RunId, Value};
use serde_json::json;

use crate::support::{Bench, column, repository};

fn polls_in(bench: &Bench, trace: &str) -> u64 {
    bench.info(trace)["functions"]["clGetEventInfo"].as_u64().unwrap()
}

#[test]
fn a_loop_of_polls_takes_no_room_and_keeps_its_count() {
    let bench = Bench::on_pocl();
    bench.record("short", "repeats poll 1");
    bench.record("long", "repeats poll 100000");
    let [short, long] = ["short", "long"].map(|trace| bench.info(trace));
    assert_eq!(short["file_bytes"], long["file_bytes"]);
    assert_eq!((polls_in(&bench, "long"), &long["repeated_calls"]), (100_000, &json!(99_999)));
    let [repeated] = &bench.dump("long", "repeated")[..] else { panic!("one line was expected") };
    assert_eq!(
        (&repeated["count"], &repeated["function"]),
        (&json!(99_999), &json!("clGetEventInfo"))
    );
    assert!(repeated["of_call"].is_u64() && repeated["nanoseconds"].as_u64() > Some(0));
}

#[test]
fn several_events_and_a_flush_are_counted_and_the_new_answer_is_kept() {
    let bench = Bench::on_pocl();
    bench.record("t", "repeats poll-two 10000");
    assert!(bench.dump("t", "call").len() < 50 && polls_in(&bench, "t") > 20_000);
    assert!(bench.info("t")["functions"]["clFlush"].as_u64() >= Some(10_000));
    bench.run("cltape replay t").expect(0).prints("1 exact");
}

#[test]
fn the_count_outlives_a_kill_in_every_copy() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t -- repeats poll-and-die 5000").expect(137);
    bench.run("cltape pack t -o packed").expect(0);
    bench.run("cltape redact t -o redacted").expect(0);
    for trace in ["t", "packed", "redacted"] {
        assert_eq!(polls_in(&bench, trace), 5000, "{trace}");
        assert_eq!(bench.info(trace)["unfinished"], json!([]));
    }
}

#[test]
fn a_repeat_that_never_returns_is_the_last_call() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t -- repeats poll-and-crash 5000").expect(139);
    assert_eq!(polls_in(&bench, "t"), 5001);
    assert_eq!(column(&bench.info("t")["unfinished"], "function"), ["clGetEventInfo"]);
}

/// Wherever a chunk ends, each poll is either written or counted.
#[test]
fn no_poll_is_lost_at_the_end_of_a_chunk() {
    let bench = Bench::on(&[]);
    let file = TraceFile::open(&bench.path("t"), RunId::random()).unwrap();
    let mut lane = Lane::new(file.clone(), file.add_process());
    let (function, answer, mut made) = (Function::clFlush, Answer(0, None), 0);
    lane.thread(1).unwrap();
    for subjects in 1..300 {
        for subject in (0..3).flat_map(|_| 0..subjects) {
            let question = Question(function, [subject, 0, 0, 0]);
            made += 1;
            if lane.enter_repeat(question).is_none() || !lane.exit_repeat(question, answer) {
                let call = lane.enter(Args { function, values: &[Value::Int(subject)] }).unwrap();
                lane.exit(&Return::default()).unwrap();
                lane.count_repeats(call, question, answer);
            }
        }
        lane.thread(1).unwrap();
    }
    let info = bench.info("t");
    assert_eq!((&info["calls"], &info["flaws"]), (&json!(made), &json!([])));
    assert!(info["repeated_calls"].as_u64() > Some(made / 4));
}

#[test]
fn a_repeated_upload_has_the_bytes_that_the_driver_got() {
    let bench = Bench::on_pocl();
    bench.record("t", "repeats short-upload 2");
    let trace = Trace::open(&bench.path("t")).unwrap();
    let uploads = trace.events().filter_map(|event| match event.kind {
        EventKind::Enter(call) if call.function == Function::clEnqueueWriteBuffer => {
            assert!(matches!(call.outcome, Outcome::Returned { .. }));
            Some(trace.read(call.args().get(Arg::ptr).data().unwrap()).unwrap())
        }
        _ => None,
    });
    let [first, same, changed] = &uploads.collect::<Vec<_>>()[..] else {
        panic!("three were made")
    };
    assert!(first.len() == (16 << 20) + 8 && first == same && same != changed);
    bench.run("cltape replay t").expect(0).prints("1 exact");
    bench.run("cltape analyze t --fail-on warning").expect(0);
}

#[test]
fn a_crash_during_such_an_upload_comes_back() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t -- repeats upload-and-crash").expect(139);
    bench.run("cltape replay t").prints("the recorded crash came back");
}

#[test]
fn the_stored_counts_and_amendments_are_read() {
    let bench = Bench::on_pocl();
    for name in ["polls.cltape", "uploads.packed.cltape"] {
        fs::copy(repository().join("traces/grown").join(name), bench.path(name)).unwrap();
    }
    assert_eq!(polls_in(&bench, "polls.cltape"), 1001);
    assert_eq!(column(&bench.info("polls.cltape")["unfinished"], "function"), ["clGetEventInfo"]);
    bench.run("cltape replay uploads.packed.cltape").expect(0).prints("1 exact");
}
