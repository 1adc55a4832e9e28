//! Cuts a range of calls out of a trace, with the objects that it uses and the state before it.

use std::ops::RangeInclusive;
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function};
use cltape_format::read::{EventKind, Trace};
use cltape_format::{Call, CallId, Value};
use cltape_model::{Build, Effect, Model, Origin, Process};
use cltape_source::Unit;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    AddedCall, MemoryState, NewCode, NewSource, Prerequisites, ProcessEnd, Selection, Subset,
    Treatment, Upload,
};

/// Which calls a cut keeps. Of the calls before the range it holds only those that a live object
/// needs, so its size does not depend on their number.
pub struct Cut<'s> {
    state: &'s MemoryState,
    /// The time of the last call of the range.
    end: u64,
    /// The calls outside the range that stay.
    kept: FxHashSet<CallId>,
    /// The calls inside it that go, in order.
    dropped: Vec<CallId>,
    last_calls: FxHashMap<u32, u64>,
    /// The creations of the memory that gets an upload. Their own contents are of no use.
    uploaded: FxHashSet<CallId>,
    /// The sources that take the place of binaries, which are far larger.
    code: NewCode,
}

/// A call, with those that it cannot do without.
struct Setup {
    id: CallId,
    number: u64,
    process: u32,
    action: Action,
    needs: Vec<Rc<Setup>>,
}

/// A chain is as long as a command buffer, which recursion could not follow.
impl Drop for Setup {
    fn drop(&mut self) {
        while let Some(needed) = self.needs.pop() {
            if let Some(mut last) = Rc::into_inner(needed) {
                self.needs.append(&mut last.needs);
            }
        }
    }
}

impl<'s> Cut<'s> {
    /// Plans the cut of the calls that the state was found for.
    pub fn plan(trace: &Trace, state: &'s MemoryState) -> Self {
        let (kept, dropped, last_calls, code) = Default::default();
        let inputs = || state.inputs.iter().map(|memory| &memory.range);
        let uploaded = inputs().map(|it| it.allocation.call.id).collect();
        let mut cut = Self { state, end: 0, kept, dropped, last_calls, uploaded, code };
        let (mut model, mut effects) = (Model::bounded(), Vec::new());
        let (mut prerequisites, mut shared) = (Prerequisites::default(), Vec::new());
        let mut from_binaries = Vec::new();
        let queues: FxHashSet<_> = inputs().map(|it| (it.process, Some(it.queue))).collect();
        for event in trace.events() {
            if let EventKind::Enter(call) = &event.kind {
                let (process, before) = (event.process, model.process(event.process));
                if call.number == *cut.calls().start() {
                    // The host may use an open map without any call.
                    cut.keep(prerequisites.open_maps().cloned().collect());
                    shared.extend(prerequisites.live_shared(&model).cloned());
                }
                if call.number > *cut.calls().end() {
                    cut.follow_later(process, call, before);
                } else {
                    let (needs, awaits) = prerequisites.of(process, call, before);
                    let (id, number, action) = (call.id, call.number, call.action());
                    let mut setup = Setup { id, number, process, action, needs };
                    if has_source(call, &model) {
                        setup.needs.retain(|needed| needed.action != Action::Query);
                    }
                    if cut.calls().contains(&number) {
                        cut.follow(call, &mut setup, &awaits);
                    }
                    let setup = Rc::new(setup);
                    if cut.uploaded.contains(&id)
                        || queues.contains(&(process, call.result().object()))
                    {
                        cut.keep(vec![Rc::clone(&setup)]);
                    }
                    prerequisites.forget_ended(&model);
                    prerequisites.register(&event, call, before, setup);
                }
            }
            let objects = &model.apply(&event, &mut effects).objects;
            if let Some(Effect::Built(build)) = effects.first()
                && let (Origin::Binary(_), true) = (&build.origin, build.call.succeeded())
            {
                let program = build.call.args().subject().and_then(|id| objects.get(id));
                from_binaries.extend(program.map(|it| (it.created_by(), Rc::clone(build))));
            }
        }
        // A kernel can reach any shared allocation through another.
        if shared.iter().any(|setup| cut.kept.contains(&setup.id)) {
            cut.keep(shared);
        }
        from_binaries.iter().for_each(|(creation, build)| cut.use_source(trace, *creation, build));
        cut
    }

    /// The edit, with an upload for each of the state's inputs. Each output is read at the end, and
    /// gets its result where there is one.
    pub fn edit(&self, uploads: Vec<Upload>, results: Option<Vec<Upload>>) -> Subset<'_> {
        self.edit_with(self, uploads, results)
    }

    /// The same with another selection, which keeps at least the cut's calls.
    pub fn edit_with<'a>(
        &self,
        selection: &'a dyn Selection,
        uploads: Vec<Upload>,
        results: Option<Vec<Upload>>,
    ) -> Subset<'a> {
        let (mut subset, mut results) = (Subset::new(selection), results.into_iter().flatten());
        subset.code = self.code.clone();
        for (memory, upload) in self.state.inputs.iter().zip(uploads) {
            if let Some(&first) = self.state.first_calls.get(&memory.range.process) {
                subset.add_before(first, AddedCall::Write(memory.range.clone(), upload));
            }
        }
        for range in &self.state.outputs {
            subset.add_at_end(range.process, AddedCall::Read(range.clone(), results.next()));
        }
        subset
    }

    fn use_source(&mut self, trace: &Trace, creation: u64, build: &Build) {
        if self.treatment(build.call.id) != Treatment::Drop
            && let Some((origin, source)) = build.sole_source()
            && let Ok(unit) = Unit::recorded(trace, origin, source)
        {
            self.code.replace_source(creation, NewSource::of(&unit));
            self.code.replace_options(build.call.number, unit.options);
        }
    }

    fn calls(&self) -> &RangeInclusive<u64> {
        &self.state.calls
    }

    /// A call of the range goes if it is only about earlier work, or counts the references of an
    /// earlier object, whose earlier counts are gone.
    fn follow(&mut self, call: &Call, setup: &mut Setup, awaits: &[Rc<Setup>]) {
        let is_earlier = |setup: &Rc<Setup>| setup.number < *self.calls().start();
        // The uploads take the place of earlier commands and user events.
        let is_gone = |it: &Rc<Setup>| {
            matches!(it.action, Action::Enqueue(_) | Action::CreateUserEvent)
                && is_earlier(it)
                && !self.kept.contains(&it.id)
        };
        let needs = std::mem::take(&mut setup.needs);
        let goes = match call.action() {
            Action::Retain | Action::Release => needs.iter().any(is_earlier),
            _ if only_waits(call.function) => !awaits.is_empty() && awaits.iter().all(is_gone),
            _ => needs.iter().any(is_gone),
        };
        self.end = call.entered();
        self.last_calls.insert(setup.process, call.number);
        if goes { self.dropped.push(call.id) } else { self.keep(needs) }
    }

    /// A user event of the range must still be set.
    fn follow_later(&mut self, number: u32, call: &Call, process: Option<&Process>) {
        let event = call.args().subject().and_then(|id| process?.objects.get(id));
        if call.action() == Action::SetUserEvent
            && event.is_some_and(|event| self.calls().contains(&event.created_by()))
        {
            self.kept.insert(call.id);
            self.last_calls.insert(number, call.number);
        }
    }

    fn keep(&mut self, mut setups: Vec<Rc<Setup>>) {
        while let Some(setup) = setups.pop() {
            if setup.number < *self.calls().start() && self.kept.insert(setup.id) {
                let last = self.last_calls.entry(setup.process).or_default();
                *last = setup.number.max(*last);
                setups.extend(setup.needs.iter().cloned());
            }
        }
    }
}

/// Whether a call loads a binary that one source of the trace can replace.
fn has_source(call: &Call, model: &Model) -> bool {
    let mut binaries = call.args().get(Arg::binaries).list().iter().filter_map(Value::data);
    let build = binaries.find_map(|binary| model.binaries().build_of(binary));
    build.is_some_and(|build| build.sole_source().is_some())
}

/// Whether a function does nothing once its wait list is empty.
pub fn only_waits(function: Function) -> bool {
    matches!(function, Function::clWaitForEvents | Function::clEnqueueWaitForEvents)
}

impl Selection for Cut<'_> {
    fn treatment(&self, call: CallId) -> Treatment {
        let is_dropped = || self.dropped.binary_search_by_key(&call.1, |id| id.1).is_ok();
        let is_inside = (self.state.time..=self.end).contains(&call.1) && !is_dropped();
        match is_inside || self.kept.contains(&call) {
            true if self.uploaded.contains(&call) => Treatment::Zero,
            true => Treatment::Keep,
            false => Treatment::Drop,
        }
    }

    fn is_stale(&self, call: CallId) -> bool {
        call.1 < self.state.time
    }

    fn last_call(&self, process: u32) -> Option<u64> {
        self.last_calls.get(&process).copied()
    }

    fn end(&self, _process: u32) -> ProcessEnd {
        ProcessEnd::Clean
    }

    fn keeps_samples(&self) -> bool {
        false
    }
}
