//! What the writer is given, the reader gives back.

use std::sync::Arc;

use cltape_format::api::Function;
use cltape_format::facts::{Build, Done, Snapshot};
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::write::{Blocks, Lane, TraceFile};
use cltape_format::{Args, BLOCK_SIZE, CallId, Data, ObjectId, Outcome, Return, RunId, Value};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tempfile::NamedTempFile;

fn written<T>(write: impl FnOnce(Arc<TraceFile>) -> T) -> (Trace, T) {
    let file = NamedTempFile::new().unwrap();
    let result = write(TraceFile::open(file.path(), RunId::random()).unwrap());
    (Trace::open(file.path()).unwrap(), result)
}

/// Numbers of every width, and the negative ones.
fn number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64u32, any::<bool>())
        .prop_map(|(bits, shift, invert)| if invert { !(bits >> shift) } else { bits >> shift })
}

fn object() -> impl Strategy<Value = ObjectId> {
    number().prop_map(ObjectId)
}

fn data() -> impl Strategy<Value = Data> {
    vec(any::<u8>(), 0..100).prop_map(|bytes| Data::of(&bytes))
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        number().prop_map(Value::Int),
        object().prop_map(Value::Object),
        prop_oneof![vec(any::<u8>(), 0..9), vec(any::<u8>(), 250..260)]
            .prop_map(|bytes| Value::bytes(&bytes)),
        data().prop_map(Value::Data),
        (number(), data()).prop_map(|(address, data)| Value::Memory(address, data)),
        (number(), data()).prop_map(|(address, data)| Value::Presumed(address, data)),
        (number(), object()).prop_map(|(bits, id)| Value::Lookalike(bits, id)),
    ];
    leaf.prop_recursive(3, 30, 20, |inner| vec(inner, 0..20).prop_map(Value::List))
}

fn call() -> impl Strategy<Value = (Function, Vec<Value>, Return)> {
    select(Function::ALL).prop_flat_map(|function| {
        let returned = (any::<i32>(), value(), vec((0..16u8, value()), 0..3))
            .prop_map(|(status, result, outputs)| Return { status, result, outputs });
        (Just(function), vec(value(), function.spec().params.len()), returned)
    })
}

fn fact() -> impl Strategy<Value = Fact> {
    let call = (any::<u32>(), number()).prop_map(|(lane, time)| CallId(lane, time));
    let log = vec(any::<char>(), 0..3000).prop_map(String::from_iter);
    prop_oneof![
        (call, option::of(data()), option::of(number()))
            .prop_map(|(call, data, source)| Fact::Done(Done { call, data, source })),
        (option::of(object()), number(), data(), any::<bool>()).prop_map(
            |(mem, address, data, tentative)| Fact::Seen(Snapshot {
                mem,
                address,
                data,
                tentative
            })
        ),
        (object(), object(), any::<bool>(), log).prop_map(|(program, device, succeeded, log)| {
            Fact::Build(Build { program, device, succeeded, log })
        }),
    ]
}

/// Bytes that end near the end of a block, or near the limit for those that stand in a record.
fn bulk() -> impl Strategy<Value = Vec<u8>> {
    (0..4usize, -70..70isize, any::<u8>()).prop_map(|(blocks, more, first)| {
        let len = (blocks * BLOCK_SIZE).saturating_add_signed(more);
        (0..len).map(|at| first.wrapping_add((at % 251) as u8)).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn calls_come_back_in_order_and_the_last_is_unfinished(calls in vec(call(), 0..6)) {
        let (trace, ()) = written(|file| {
            let mut lane = Lane::new(file, 1);
            for (function, values, returned) in &calls {
                lane.enter(Args { function: *function, values }).unwrap();
                lane.exit(returned).unwrap();
            }
            lane.enter(Args { function: Function::clFinish, values: &[Value::Null] }).unwrap();
        });
        let entered = trace.events().filter_map(|event| match event.kind {
            EventKind::Enter(call) => Some(call),
            _ => None,
        });
        let mut read: Vec<_> = entered.collect();
        let last = read.pop().unwrap();
        prop_assert_eq!((last.number, &last.outcome), (calls.len() as u64 + 1, &Outcome::Unfinished));
        let read = read.iter().map(|c| (c.function, c.values.clone(), c.returned().unwrap().clone()));
        prop_assert_eq!(read.collect::<Vec<_>>(), calls);
        prop_assert_eq!(trace.flaws(), []);
    }

    #[test]
    fn facts_of_many_lanes_are_merged_by_time(facts in vec((0..3usize, fact()), 0..12)) {
        let (trace, ()) = written(|file| {
            let mut lanes = [1, 1, 2].map(|process| Lane::new(Arc::clone(&file), process));
            for ((lane, fact), time) in facts.iter().zip(1..) {
                lanes[*lane].fact_at(fact, time).unwrap();
            }
        });
        let read = trace.events().filter_map(|event| match event.kind {
            EventKind::Fact(fact) => Some(*fact),
            _ => None,
        });
        let facts: Vec<_> = facts.into_iter().map(|(_, fact)| fact).collect();
        prop_assert_eq!(read.collect::<Vec<_>>(), facts);
    }

    #[test]
    fn data_has_one_name_however_it_was_split(bytes in bulk(), split: Index) {
        let (head, tail) = bytes.split_at(split.index(bytes.len() + 1));
        let (trace, data) = written(|file| Blocks::new(file, 1).store([head, tail]).unwrap());
        prop_assert_eq!(&data, &Data::of(&bytes));
        prop_assert!(trace.read(&data).unwrap() == bytes);
    }
}

#[test]
fn a_barely_changed_upload_costs_one_block() {
    let mut bytes: Vec<_> = (0..8 * BLOCK_SIZE).map(|at| (at / BLOCK_SIZE) as u8).collect();
    let (trace, changed) = written(|file| {
        let blocks = Blocks::new(file, 1);
        blocks.store([&bytes[..]]).unwrap();
        bytes[3 * BLOCK_SIZE] ^= 0xff;
        blocks.store([&bytes[..]]).unwrap()
    });
    assert_eq!(trace.check_data(), 9 * BLOCK_SIZE as u64);
    assert!(trace.read(&changed).unwrap() == bytes);
}
