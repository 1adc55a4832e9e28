//! A trace of a later version reads, without what this one does not know.
//!
//! No writer here makes such records, so their bytes are spelt out.

use std::fs;

use cltape_format::api::{Action, Function};
use cltape_format::facts::{Context, End};
use cltape_format::read::{EventKind, Flaw, Trace};
use cltape_format::record::Fact;
use cltape_format::write::{Lane, TraceFile};
use cltape_format::{Call, ObjectId, RunId, Value};
use tempfile::NamedTempFile;

const ENTER: u8 = 1;
const EXIT: u8 = 2;
const END: u8 = 17;
const CONTEXT: u8 = 19;

/// Where the first chunk has its payload's length and checksum, which the payload follows.
const COMMIT: usize = 4096 + 48;

/// A trace whose one chunk holds these records, each a tag and a short body.
fn trace_of(records: &[(u8, &[u8])]) -> Trace {
    let file = NamedTempFile::new().unwrap();
    Lane::new(TraceFile::open(file.path(), RunId::random()).unwrap(), 1).thread(1).unwrap();
    let frames = records.iter().map(|&(tag, body)| [&[tag, 1, body.len() as u8], body].concat());
    let payload: Vec<_> = frames.flatten().collect();
    let commit = [payload.len() as u32, crc32c::crc32c(&payload)].map(u32::to_le_bytes);
    let patch = [commit.as_flattened(), &payload].concat();
    let mut bytes = fs::read(&file).unwrap();
    bytes[COMMIT..][..patch.len()].copy_from_slice(&patch);
    fs::write(&file, bytes).unwrap();
    Trace::open(file.path()).unwrap()
}

fn events(records: &[(u8, &[u8])]) -> Vec<EventKind> {
    let trace = trace_of(records);
    let events = trace.events().map(|event| event.kind).collect();
    assert_eq!(trace.flaws(), []);
    events
}

#[track_caller]
fn only_call(records: &[(u8, &[u8])]) -> Call {
    match &events(records)[..] {
        [EventKind::Enter(call), EventKind::Exit(_), EventKind::Ended(_)] => Call::clone(call),
        other => panic!("{other:?}"),
    }
}

fn finish(arguments: &[u8]) -> Vec<u8> {
    [&[u8::try_from(Function::clFinish.0).unwrap()], arguments].concat()
}

#[test]
fn a_record_with_an_unknown_tag_is_skipped() {
    let call = only_call(&[(ENTER, &finish(&[7])), (127, b"\xc1 no MessagePack"), (EXIT, &[0])]);
    assert_eq!((call.function, call.succeeded()), (Function::clFinish, true));
}

#[test]
fn an_unknown_function_counts_as_a_call_that_cannot_be_replayed() {
    let call = only_call(&[(ENTER, b"\xcd\xff\xf0\x01\x02\x03"), (EXIT, &[0])]);
    assert_eq!((call.function.0, call.action()), (0xfff0, Action::Unknown));
    assert!(call.action().unreplayable().is_some());
}

#[test]
fn what_follows_the_known_parts_of_a_call_is_skipped() {
    let call = only_call(&[(ENTER, &finish(&[7, 8, 9])), (EXIT, b"\xfb\xc0\x80\x08\x09")]);
    assert_eq!((call.error(), call.values), (Some(-5), vec![Value::Int(7)]));
}

#[test]
fn a_value_of_an_unknown_type_is_neither_null_nor_an_object() {
    let call = only_call(&[(ENTER, &finish(b"\xd4\x63\x07")), (EXIT, &[0])]);
    assert_eq!(call.values, [Value::Int(u64::MAX)]);
}

#[test]
fn a_fact_may_have_more_fields_or_fewer() {
    let found = events(&[
        (CONTEXT, b"\x83\xa7context\x05\xa5later\x92\x01\xa1x\xa7devices\x91\x06"),
        (END, b"\x81\xa6signal\x09"),
    ]);
    let [EventKind::Fact(fact), EventKind::Ended(end)] = &found[..] else { panic!("{found:?}") };
    assert_eq!(**fact, Fact::Context(Context { context: ObjectId(5), devices: vec![ObjectId(6)] }));
    assert_eq!(*end, End { signal: Some(9), ..End::default() });
}

#[test]
fn a_known_record_that_makes_no_sense_is_damage() {
    let too_deep = [[0x91; 100].as_slice(), &[0]].concat();
    let too_long = b"\xdd\xff\xff\xff\xff";
    for argument in [&[][..], &too_deep, too_long] {
        let trace = trace_of(&[(ENTER, &finish(argument))]);
        assert_eq!(trace.events().count(), 0);
        assert_eq!(trace.flaws(), [Flaw::Damaged { offset: 4096 }]);
    }
}
