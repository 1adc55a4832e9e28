//! The edits of `cltape-edit`: each result replays, and gives what it should.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use cltape_edit::{
    AddedCall, Cut, Edit, Everything, MemoryRange, MemoryState, NewResults, ResultId, Selection,
    Subset, Treatment, Upload,
};
use cltape_format::api::Function;
use cltape_format::read::{EventKind, Trace};
use cltape_format::{Call, CallId};

use crate::support::{Bench, Run};

const LAUNCH: Function = Function::clEnqueueNDRangeKernel;

/// It counts to 40 in a buffer, reads that, adds `__OPENCL_VERSION__`, and reads it again.
const CHECKPOINT: &str = "histories checkpoint 40";

fn open(path: &Path) -> Trace {
    Trace::open(path).unwrap()
}

fn calls(trace: &Trace) -> impl Iterator<Item = Rc<Call>> {
    trace.events().filter_map(|event| match event.kind {
        EventKind::Enter(call) => Some(call),
        _ => None,
    })
}

fn calls_of(trace: &Trace, function: Function) -> Vec<Rc<Call>> {
    calls(trace).filter(|call| call.function == function).collect()
}

fn last(trace: &Trace, function: Function) -> Rc<Call> {
    calls_of(trace, function).pop().unwrap()
}

fn edited(trace: &Trace, extension: &str, edit: &mut dyn Edit) -> PathBuf {
    let path = trace.path().with_extension(extension);
    cltape_edit::apply(trace, edit, &path).unwrap();
    path
}

/// The bytes that each read delivers in a replay.
struct ReadBytes(HashMap<CallId, Vec<u8>>);

impl ReadBytes {
    fn of(bench: &Bench, trace: &Trace) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut replay = bench.command("cltape replay --save-outputs");
        replay.arg(folder.path()).arg(trace.path()).run();
        let saved = calls(trace).filter_map(|call| {
            let file = fs::read(folder.path().join(format!("call-{:06}.npy", call.number))).ok()?;
            let header = 10 + usize::from(u16::from_le_bytes([file[8], file[9]]));
            Some((call.id, file[header..].to_vec()))
        });
        Self(saved.collect())
    }

    fn fetch(&self, id: ResultId) -> io::Result<Option<Vec<u8>>> {
        let ResultId::Done(call) = id else { return Ok(None) };
        Ok(self.0.get(&call).cloned())
    }

    fn first_word(&self, read: &Call) -> u32 {
        u32::from_le_bytes(*self.0[&read.id].first_chunk().unwrap())
    }
}

/// The first word of the last read.
fn final_count(bench: &Bench, path: &Path) -> u32 {
    let trace = open(path);
    ReadBytes::of(bench, &trace).first_word(&last(&trace, Function::clEnqueueReadBuffer))
}

fn cut(bench: &Bench, trace: &Trace, range: RangeInclusive<u64>) -> PathBuf {
    let state = MemoryState::around(trace, range, |_, access, _| access.mode.writes());
    let probe = state.before.probe(trace, &state.input_ranges()).unwrap();
    let read = ReadBytes::of(bench, &probe.edited.trace);
    let uploads = probe.reads.iter().map(|id| Upload::Bytes(read.0[id].clone())).collect();
    edited(trace, "cut", &mut Cut::plan(trace, &state).edit(uploads, None))
}

#[test]
fn a_cut_holds_only_what_its_range_uses_and_the_state_before_it() {
    let bench = Bench::on_pocl();
    let trace = open(&bench.trace_of(CHECKPOINT));
    let range = last(&trace, LAUNCH).number..=last(&trace, Function::clWaitForEvents).number;
    let state = MemoryState::around(&trace, range, |_, access, _| access.mode.writes());
    let plan = Cut::plan(&trace, &state);

    let uploads = state.before.known.all(&state.input_ranges(), &trace).unwrap();
    let path = edited(&trace, "cut", &mut plan.edit(uploads, None));
    bench.replay(&path).matches().has("/launches", 1);
    for once in [Function::clBuildProgram, Function::clCreateKernel, Function::clCreateBuffer] {
        assert_eq!(calls_of(&open(&path), once).len(), 1, "{once}");
    }
    let without_state = edited(&trace, "zeros", &mut plan.edit(vec![Upload::Zeros], None));
    bench.replay(&without_state).is("mismatch");
}

#[test]
fn a_cut_from_any_launch_or_read_gives_the_recorded_results() {
    let bench = Bench::on_pocl();
    for program in [
        "random_calls 1",
        "random_calls 2",
        "maps pinned-staging",
        "maps sub-buffer",
        "svm coarse-list",
        "svm fine",
        "programs compile-and-link",
        "programs binary-round-trip",
        "programs clone",
    ] {
        let trace = open(&bench.trace_of(program));
        let is_start =
            |call: &Rc<Call>| [LAUNCH, Function::clEnqueueReadBuffer].contains(&call.function);
        let (starts, end): (Vec<_>, _) =
            (calls(&trace).filter(is_start).collect(), calls(&trace).count());
        for start in starts.iter().step_by(starts.len().div_ceil(3)) {
            let path = cut(&bench, &trace, start.number..=end as u64);
            bench.replay(&path).about(&format!("{program} from call {}", start.number)).matches();
        }
    }
}

#[test]
fn a_cut_that_ends_behind_a_user_event_still_sets_it() {
    let bench = Bench::on_pocl();
    let trace = open(&bench.trace_of("random_calls 1"));
    let set = last(&trace, Function::clSetUserEventStatus).number;
    let path = cut(&bench, &trace, last(&trace, Function::clCreateUserEvent).number..=set - 1);
    assert_eq!(calls_of(&open(&path), Function::clSetUserEventStatus).len(), 1);
    bench.replay(&path).is("match");
}

#[test]
fn an_added_read_shows_memory_between_launches_and_can_get_its_result() {
    let bench = Bench::on_pocl();
    let trace = open(&bench.trace_of("histories drift 40"));
    let launches = calls_of(&trace, LAUNCH);
    // The 41 launches from this one on change what has counted to 40.
    let add_version = &launches[launches.len() - 41];
    let state =
        MemoryState::around(&trace, add_version.number..=add_version.number, |_, access, _| {
            access.mode.writes()
        });
    let range: &MemoryRange = &state.inputs[0].range;
    let mut subset = Subset::new(&Everything);
    subset.add_before(add_version.id, AddedCall::Read(range.clone(), None));
    let added = open(&edited(&trace, "added", &mut subset));

    let new: Vec<_> = calls(&added).skip(add_version.number as usize - 1).take(3).collect();
    let functions: Vec<_> = new.iter().map(|call| call.function).collect();
    assert_eq!(functions, [Function::clFinish, Function::clEnqueueReadBuffer, LAUNCH]);
    let read = ReadBytes::of(&bench, &added);
    assert_eq!(read.first_word(&new[1]), 40);

    for (fills_gaps, skipped) in [(false, 1), (true, 0)] {
        let mut results = NewResults { fetch: &|id| read.fetch(id), fills_gaps, notes: Vec::new() };
        let path = edited(&added, "results", &mut results);
        bench.replay(&path).matches().has("/checks/skipped", skipped);
    }
}

#[test]
fn a_dropped_launch_changes_the_result_until_that_is_replaced() {
    struct Without(CallId);

    impl Selection for Without {
        fn treatment(&self, call: CallId) -> Treatment {
            if call == self.0 { Treatment::Drop } else { Treatment::Keep }
        }
    }

    let bench = Bench::on_pocl();
    let trace = open(&bench.trace_of(CHECKPOINT));
    let path = edited(&trace, "dropped", &mut Subset::new(&Without(last(&trace, LAUNCH).id)));
    assert_eq!(final_count(&bench, &path), 40);
    bench.replay(&path).is("mismatch");

    let dropped = open(&path);
    let read = ReadBytes::of(&bench, &dropped);
    let mut results = NewResults { fetch: &|id| read.fetch(id), fills_gaps: false, notes: vec![] };
    bench.replay(&edited(&dropped, "results", &mut results)).matches_wholly();
}
