//! What a program has learnt when it learns that one command is done.

mod common;

use cltape_format::api::{Arg, Function};
use cltape_format::pending::{Pending, Ticket};
use cltape_format::{ObjectId, Value};

use common::Call;

const ORDERED: ObjectId = ObjectId(101);
const OTHER_ORDERED: ObjectId = ObjectId(102);
const UNORDERED: ObjectId = ObjectId(103);

const TASK: Function = Function::clEnqueueTask;
const MARKER: Function = Function::clEnqueueMarkerWithWaitList;
const BARRIER: Function = Function::clEnqueueBarrierWithWaitList;

/// A command's number is its payload, and the id of its event.
#[derive(Default)]
struct Process(Pending<u64>);

impl Process {
    fn enter(&mut self, number: u64, function: Function, queue: ObjectId, after: &[u64]) -> Ticket {
        let events = after.iter().map(|&event| Value::Object(ObjectId(event))).collect();
        let call = Call::new(function, [(Arg::event_wait_list, Value::List(events))]);
        self.0.submit(call.args(), queue, queue != UNORDERED, Some(number))
    }

    fn enqueue(&mut self, number: u64, what: Function, queue: ObjectId, after: &[u64]) -> Ticket {
        let ticket = self.enter(number, what, queue, after);
        self.0.accept(ticket, Some(ObjectId(number)));
        ticket
    }

    fn wait(&mut self, event: u64) -> Vec<u64> {
        self.0.complete(&self.0.of_events([ObjectId(event)]))
    }

    fn finish(&mut self, queue: ObjectId) -> Vec<u64> {
        self.0.complete(&self.0.of_queue(queue))
    }
}

#[test]
fn an_in_order_queue_ends_all_earlier_commands_once() {
    let mut process = Process::default();
    for number in 1..=4 {
        process.enqueue(number, TASK, ORDERED, &[]);
    }
    assert_eq!(process.wait(3), [1, 2, 3]);
    assert_eq!(process.wait(2), []);
    assert_eq!(process.finish(ORDERED), [4]);
    assert!(process.0.is_idle());
}

#[test]
fn a_wait_list_reaches_into_another_queue() {
    let mut process = Process::default();
    for number in 1..=3 {
        process.enqueue(number, TASK, OTHER_ORDERED, &[]);
    }
    process.enqueue(4, TASK, ORDERED, &[2]);
    assert_eq!(process.finish(ORDERED), [1, 2, 4]);
}

#[test]
fn out_of_order_only_wait_lists_markers_and_barriers_order() {
    // Commands 1 and 2, then the row's as 3, then 4.
    let rows: [(_, &[u64], _, &[u64]); _] = [
        (TASK, &[], 3, &[3]),
        (TASK, &[2], 3, &[2, 3]),
        (MARKER, &[], 3, &[1, 2, 3]),
        (MARKER, &[1], 3, &[1, 3]),
        (MARKER, &[], 4, &[4]),
        (BARRIER, &[], 4, &[1, 2, 3, 4]),
        (BARRIER, &[2], 4, &[2, 3, 4]),
    ];
    for (function, after, awaited, done) in rows {
        let mut process = Process::default();
        process.enqueue(1, TASK, UNORDERED, &[]);
        process.enqueue(2, TASK, UNORDERED, &[]);
        process.enqueue(3, function, UNORDERED, after);
        process.enqueue(4, TASK, UNORDERED, &[]);
        assert_eq!(process.wait(awaited), done, "{function} after {after:?}");
        let rest: Vec<_> = (1..=4).filter(|number| !done.contains(number)).collect();
        assert_eq!(process.finish(UNORDERED), rest, "{function} after {after:?}");
    }
}

#[test]
fn enqueues_whose_calls_overlap_do_not_follow_each_other() {
    let mut process = Process::default();
    let first = process.enter(1, TASK, ORDERED, &[]);
    process.enqueue(2, TASK, ORDERED, &[]);
    process.0.accept(first, None);
    process.enqueue(3, TASK, ORDERED, &[]);
    assert_eq!(process.wait(2), [2]);
    assert_eq!(process.wait(3), [1, 3]);
}

#[test]
fn a_rejected_enqueue_orders_nothing() {
    let mut process = Process::default();
    process.enqueue(1, TASK, OTHER_ORDERED, &[]);
    let rejected = process.enter(2, TASK, ORDERED, &[1]);
    assert_eq!(process.0.reject(rejected), Some(2));
    process.enqueue(3, TASK, ORDERED, &[]);
    assert_eq!(process.finish(ORDERED), [3]);
}

#[test]
fn a_command_is_gated_until_the_last_user_event_before_it_is_set() {
    let mut process = Process::default();
    process.0.add_user_event(ObjectId(8));
    process.0.add_user_event(ObjectId(9));
    let tickets = [(1, &[][..]), (2, &[8]), (3, &[9]), (4, &[])]
        .map(|(number, after)| process.enqueue(number, TASK, ORDERED, after));
    assert_eq!(tickets.map(|ticket| process.0.is_gated(ticket)), [false, true, true, true]);
    assert_eq!(process.0.open_user_event(ObjectId(9)), []);
    assert_eq!(process.0.open_user_event(ObjectId(8)), tickets[1..]);
    assert!(!process.0.has_user_events());
}

#[test]
fn a_failed_user_event_dooms_only_what_follows_it() {
    let mut process = Process::default();
    process.0.add_user_event(ObjectId(9));
    for (number, after) in [(1, &[][..]), (2, &[9]), (3, &[])] {
        process.enqueue(number, TASK, ORDERED, after);
    }
    assert_eq!(process.0.fail_user_event(ObjectId(9)), [2, 3]);
    assert_eq!(process.finish(ORDERED), [1]);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let mut process = Process::default();
    process.0.add_user_event(ObjectId(0));
    for number in 1..=100_000 {
        process.enqueue(number, TASK, ORDERED, &[number - 1]);
    }
    assert_eq!(process.0.open_user_event(ObjectId(0)).len(), 100_000);
    assert_eq!(process.finish(ORDERED).len(), 100_000);
}
