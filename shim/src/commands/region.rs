//! Memory that the host and a device both touch without calls: fine-grained SVM, host and shared
//! USM, a `host_ptr` that the device works in, and a mapping that stays while kernels run.
//!
//! Whatever changes in it while no command uses it was written by the host, and is recorded before
//! the next command. What the commands leave in it is a result, which the program may read once it
//! knows that they are done. While a command is pending, the two cannot be told apart.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use cltape_format::ObjectId;
use cltape_format::facts::Snapshot;
use cltape_format::layout::{Layout, overlap};
use cltape_format::record::Fact;
use cltape_format::zero_copy::ZeroCopy;
use cltape_system::locks::lock;

use super::digests::Digests;
use crate::session::Session;

pub struct Region {
    /// In the host's addresses. Only an image has gaps.
    layout: Layout,
    /// `None` for a shared allocation.
    view: Option<View>,
    state: Mutex<RegionState>,
}

/// How a region shows a buffer or an image.
#[derive(Clone, Copy)]
pub struct View {
    /// The object whose `host_ptr` this is; `None` for a mapping.
    pub mem: Option<ObjectId>,
    /// Where it starts in its storage; `None` for an image, which is only taken whole.
    pub offset: Option<u64>,
    pub is_writable: bool,
    pub zero_copy: ZeroCopy,
}

struct RegionState {
    /// In ascending order, and split where sub-buffers begin and end: the host may use one while
    /// a command uses another.
    parts: Vec<RegionPart>,
    zero_copy: ZeroCopy,
    is_closed: bool,
    /// How many looks in a row have found that the host wrote nothing.
    idle_looks: u64,
}

struct RegionPart {
    /// Of its bytes as replay will have them.
    digests: Digests,
    /// The commands that may be using it.
    users: usize,
    result: ResultState,
}

#[derive(Clone, Copy, Default)]
struct ResultState {
    /// Whether it holds a result that is not in the trace, and whether that one is new.
    has_result: bool,
    is_new: bool,
    /// What [`Snapshot::tentative`] is for that result.
    is_tentative: bool,
    /// Whether a transfer has used it since it was idle, which may change even a copy.
    was_transferred: bool,
    /// How many results have left it as it was, and how many have changed it.
    results: [u64; 2],
}

/// A command's use of a region.
pub struct RegionUse {
    pub region: Arc<Region>,
    range: Range<u64>,
    role: RegionAccess,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RegionAccess {
    /// A kernel only reads it.
    Input,
    /// A kernel, or a copy on the device, may write it.
    Output,
    /// A read or a map delivers all of it, so that the trace has its result.
    ReadBack,
    Transfer,
}

/// Memory that the host may not write, or that a kernel may not reach, by the specification, is
/// watched for the sake of programs that do so anyway. Those do it from the start, so the watch may
/// end once it has found nothing this often and over this many bytes.
const PATIENCE: (u64, u64) = (3, 64 << 20);

impl Region {
    pub fn new(layout: Layout, view: Option<View>) -> Arc<Self> {
        let mut digests = Digests::unread(layout.extent());
        // The contents of a `host_ptr` are in the trace, with the call that creates its object.
        if view.is_some_and(|view| view.mem.is_some()) {
            digests = digests.now();
        }
        let state = RegionState {
            parts: vec![RegionPart { digests, users: 0, result: ResultState::default() }],
            zero_copy: view.map_or(ZeroCopy::Yes, |view| view.zero_copy),
            is_closed: false,
            idle_looks: 0,
        };
        Arc::new(Self { layout, view, state: Mutex::new(state) })
    }

    pub fn start(&self) -> u64 {
        self.layout.extent().start
    }

    pub fn whole(self: &Arc<Self>, role: RegionAccess) -> RegionUse {
        RegionUse { region: Arc::clone(self), range: self.layout.extent(), role }
    }

    /// The use that a command makes of it through these bytes of its storage, if it is one to watch.
    pub fn part(
        self: &Arc<Self>,
        session: &Session,
        bytes: &Range<u64>,
        role: RegionAccess,
    ) -> Option<RegionUse> {
        let (view, all) = (self.view?, self.layout.extent());
        if (!view.is_writable && role == RegionAccess::Input) || !self.is_worth_watching(session) {
            return None;
        }
        let Some(offset) = view.offset else { return Some(self.whole(role)) };
        let address = |at: u64| all.start + at.saturating_sub(offset).min(all.end - all.start);
        let range = address(bytes.start)..address(bytes.end);
        let parts = &mut lock(&self.state).parts;
        for address in [range.start, range.end] {
            let at = parts.partition_point(|part| part.digests.range.end <= address);
            if let Some(part) = parts.get_mut(at).filter(|part| part.digests.range.start < address)
            {
                let rest = RegionPart { digests: part.digests.split_off(address), ..*part };
                parts.insert(at + 1, rest);
            }
        }
        (!range.is_empty()).then(|| RegionUse { region: Arc::clone(self), range, role })
    }

    /// Where results may show in it, the watch goes on for as long as it costs little.
    fn is_worth_watching(&self, session: &Session) -> bool {
        let is_left_alone = self.seems_left_alone();
        let mut state = lock(&self.state);
        if is_left_alone && !state.is_closed {
            state.is_closed = state.zero_copy == ZeroCopy::No
                || session.effort.stop_if_out_of_time(session.began);
        }
        !state.is_closed
    }

    pub fn seems_left_alone(&self) -> bool {
        let looks = lock(&self.state).idle_looks;
        looks >= PATIENCE.0 && looks.saturating_mul(self.layout.bytes()) >= PATIENCE.1
    }

    /// Records the results that were passed over, where the host has not changed them since. The
    /// last result of a long run is the one that matters most, and only its end shows which it is.
    pub fn record_last_results(&self, session: &Session) {
        let RegionState { parts, is_closed: false, .. } = &mut *lock(&self.state) else { return };
        for part in parts.iter_mut().filter(|part| part.users == 0 && part.result.has_result) {
            if part.digests.now() == part.digests {
                self.record_result(session, part);
            }
        }
    }

    /// It is about to be freed or unmapped.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
    }

    fn record_result(&self, session: &Session, part: &mut RegionPart) {
        part.result.has_result = false;
        let Range { start, end } = part.digests.range;
        let layout =
            if self.is_image() { Some(self.layout) } else { Layout::linear(start, end - start) };
        let tentative = part.result.is_tentative;
        if let Some(snapshot) = self.snapshot(session, layout) {
            session.note(Fact::Seen(Snapshot { tentative, ..snapshot }));
        }
    }

    fn snapshot(&self, session: &Session, layout: Option<Layout>) -> Option<Snapshot> {
        // SAFETY: a region is closed before its memory is freed or unmapped.
        let (address, data) = (layout?.extent().start, unsafe { session.store_contents(layout?) }?);
        Some(Snapshot { mem: self.view.and_then(|view| view.mem), address, data, tentative: false })
    }

    fn is_image(&self) -> bool {
        self.view.is_some_and(|view| view.offset.is_none())
    }

    /// Looks that find writes of the host are needed, and only the others count as effort.
    fn look(&self, session: &Session, part: &RegionPart, idle_looks: u64) -> Digests {
        if self.view.is_some() && idle_looks > 0 {
            session.effort.spend(|| part.digests.now())
        } else {
            part.digests.now()
        }
    }
}

impl RegionUse {
    /// Records what the host has written, except where a command may be writing too.
    pub fn record_stores(&self, session: &Session) {
        let region = &self.region;
        let RegionState { parts, idle_looks, is_closed: false, .. } = &mut *lock(&region.state)
        else {
            return;
        };
        let mut found = None;
        for part in self.among(parts).filter(|part| part.users == 0) {
            let now = region.look(session, part, *idle_looks);
            let mut changes = now.changes_since(&part.digests);
            if region.view.is_some_and(|view| !view.is_writable) {
                changes.clear();
            } else if region.is_image() && !changes.is_empty() {
                changes = vec![now.range.clone()];
            }
            *found.get_or_insert(false) |= !changes.is_empty();
            part.result.has_result &= changes.is_empty();
            for Range { start, end } in changes {
                let snapshot = region.snapshot(session, Layout::linear(start, end - start));
                snapshot.into_iter().for_each(|snapshot| session.note(Fact::Stored(snapshot)));
            }
            part.digests = now;
        }
        if let Some(has_changed) = found {
            *idle_looks = if has_changed { 0 } else { *idle_looks + 1 };
        }
    }

    pub fn begin(&self) {
        self.among(&mut lock(&self.region.state).parts).for_each(|part| part.users += 1);
    }

    /// The command was refused, and has not touched it.
    pub fn cancel(&self) {
        self.among(&mut lock(&self.region.state).parts).for_each(|part| part.users -= 1);
    }

    /// The program has learnt that the command is done. `is_being_filled` tells the addresses that
    /// something else may have written meanwhile. Returns whether a result was passed over.
    pub fn end(&self, session: &Session, is_being_filled: impl Fn(&Range<u64>) -> bool) -> bool {
        let region = &self.region;
        let RegionState { parts, zero_copy, is_closed, idle_looks } = &mut *lock(&region.state);
        let mut has_passed_over = false;
        for part in self.among(parts) {
            part.users -= 1;
            if *zero_copy != ZeroCopy::No {
                part.result.add(self.role);
            }
            if part.users > 0 || *is_closed {
                continue;
            }
            let now = region.look(session, part, *idle_looks);
            let has_changed = now.differs_from(&part.digests);
            part.digests = now;
            let (result, range) = (&mut part.result, &part.digests.range);
            let was_transferred = std::mem::take(&mut result.was_transferred);
            if !std::mem::take(&mut result.is_new) {
                continue;
            }
            let is_mixed = region.view.is_some() && is_being_filled(range);
            if has_changed && !was_transferred && !is_mixed {
                *zero_copy = ZeroCopy::Yes;
            }
            result.is_tentative = is_mixed
                || *zero_copy != ZeroCopy::Yes
                || (region.view.is_some() && session.effort.has_stopped_looking());
            let nth = &mut result.results[usize::from(has_changed)];
            *nth += 1;
            if region.view.is_none() || session.effort.affords(*nth, range.end - range.start) {
                region.record_result(session, part);
            }
            has_passed_over |= part.result.has_result;
        }
        has_passed_over
    }

    fn among<'p>(&self, parts: &'p mut [RegionPart]) -> impl Iterator<Item = &'p mut RegionPart> {
        let first = parts.partition_point(|part| part.digests.range.end <= self.range.start);
        parts[first..].iter_mut().take_while(|part| overlap(&part.digests.range, &self.range))
    }
}

impl ResultState {
    fn add(&mut self, role: RegionAccess) {
        match role {
            RegionAccess::Input => {}
            RegionAccess::Output => (self.has_result, self.is_new) = (true, true),
            RegionAccess::ReadBack => {
                (self.has_result, self.is_new, self.was_transferred) = (false, false, true)
            }
            RegionAccess::Transfer => self.was_transferred = true,
        }
    }
}
