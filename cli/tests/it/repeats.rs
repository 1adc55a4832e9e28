//! Polls that are only counted, and uploads that are hashed beside the driver's work.

use std::fs;

use cltape_format::api::{Arg, Function};
use cltape_format::read::{EventKind, Trace};
use cltape_format::write::{Answer, Lane, Question, TraceFile};
use cltape_format::{Args, Return, RunId, Value};
use rustix::process::{Signal, kill_process_group};
use serde_json::json;

use crate::support::{Bench, Driver, Run, column, programs, repository, wait_until};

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

/// The source of each upload. None while the trace is not there yet.
fn sources(bench: &Bench) -> Vec<Value> {
    let Ok(trace) = Trace::open(&bench.path("t")) else { return Vec::new() };
    let sources = trace.events().filter_map(|event| match event.kind {
        EventKind::Enter(call) if call.function == Function::clEnqueueWriteBuffer => {
            Some(call.args().get(Arg::ptr).clone())
        }
        _ => None,
    });
    sources.collect()
}

/// The bytes of each, which must be certain.
#[track_caller]
fn uploads<const N: usize>(bench: &Bench) -> [Vec<u8>; N] {
    let trace = Trace::open(&bench.path("t")).unwrap();
    let sources: [Value; N] = sources(bench).try_into().unwrap();
    sources.map(|source| {
        let Value::Memory(_, data) = source else { panic!("the bytes are not certain") };
        trace.read(&data).unwrap()
    })
}

/// Its driver never returns from the third upload.
fn dying() -> Bench {
    let library = programs().join("libdying.so");
    Bench::on(&[Driver::Library(library.to_str().unwrap())]).with("DIE_AT", "3")
}

#[test]
fn a_repeated_upload_has_the_bytes_that_the_driver_got() {
    let bench = Bench::on_pocl();
    bench.record("t", "repeats short-upload 2");
    let [first, same, changed] = uploads(&bench);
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
fn an_upload_that_hangs_has_its_changed_bytes() {
    for flags in ["", "--keep-last 64M"] {
        let bench = dying();
        let line = format!("cltape record -o t {flags} -- repeats short-upload 2");
        let started = bench.command(&line).start();
        wait_until(|| matches!(sources(&bench)[..], [_, _, Value::Memory(..)]));
        kill_process_group(started.pid(), Signal::KILL).unwrap();
        started.finish();
        let [_, before, last] = uploads(&bench);
        assert_eq!(before.iter().zip(&last).filter(|(old, new)| old != new).count(), 1);
        assert_eq!(column(&bench.info("t")["unfinished"], "function"), ["clEnqueueWriteBuffer"]);
    }
}

#[test]
fn a_death_before_the_bytes_are_hashed_leaves_the_last_ones_as_presumed() {
    for signal in [Signal::SEGV, Signal::KILL].map(Signal::as_raw) {
        let bench = dying().with("DIE_OF", signal.to_string());
        // On a busy machine the hashing can come first.
        let is_presumed = (0..20).any(|_| {
            bench.run("cltape record -o t -- repeats short-upload 2").expect(128 + signal);
            let [_, before, last] = &sources(&bench)[..] else { panic!("three were made") };
            assert_eq!(matches!(last, Value::Presumed(..)), last.data() == before.data());
            last.data() == before.data()
        });
        if !is_presumed {
            return assert_eq!(std::thread::available_parallelism().unwrap().get(), 1);
        }
        let elsewhere = Bench::on_pocl();
        bench.run(&format!("cltape pack t -o {}", elsewhere.path("t").display())).expect(0);
        elsewhere.run("cltape dump t").expect(0).prints("presumed_data");
        elsewhere.run("cltape replay t").prints("has those of the last one");
        if signal == Signal::SEGV.as_raw() {
            bench.run("cltape replay t").prints("the recorded crash came back");
        }
    }
}

#[test]
fn an_upload_that_has_visibly_changed_is_stored_before_the_driver_runs() {
    let bench = dying().with("DIE_OF", Signal::KILL.as_raw().to_string());
    bench.run("cltape record -o t -- repeats upload-anew 2").expect(137);
    let [first, same, changed] = uploads(&bench);
    assert!(first == same && changed.iter().all(|&byte| byte == 1));
}

#[test]
fn a_change_of_one_word_during_a_repeated_upload_is_a_race() {
    let bench = Bench::on_pocl();
    bench.record("t", "repeats upload-and-race 3");
    bench.run("cltape analyze t --fail-on warning").expect(1).prints("host-memory-race");
}

#[test]
fn a_source_that_changes_while_it_is_stored_leaves_no_damage() {
    let bench = Bench::on_pocl();
    bench.record("t", "repeats upload-while-written");
    assert_eq!(bench.info("t")["flaws"], json!([]));
    bench.run("cltape replay t").expect(0);
}

#[test]
fn the_stored_presumptions_are_read() {
    let bench = Bench::on(&[]);
    fs::copy(repository().join("traces/grown/presumed.packed.cltape"), bench.path("t")).unwrap();
    let [first, confirmed, last] = &sources(&bench)[..] else { panic!("three were made") };
    assert!(matches!(first, Value::Memory(..)) && first == confirmed);
    assert!(matches!(last, Value::Presumed(..)) && last.data() == first.data());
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
