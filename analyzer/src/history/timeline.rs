//! What each queue did, and when each process built, waited or made a slow call.

use std::collections::BTreeMap;

use cltape_format::api::Work;
use cltape_format::{ObjectId, Outcome};
use cltape_model::residency::{PoolId, ProcessId};
use derive_more::Display;

use super::{CommandSpan, SpanBasis};
use crate::handles::is_wait;
use crate::run::TraceStep;

const CAPACITY: usize = 4096;
/// Tracks that turn up after so many share [`Track::Others`].
const TRACKS: usize = 48;
const NAME_LENGTH: usize = 120;
/// Any call that takes so many nanoseconds gets a bar.
const SLOW_CALL: u64 = 10_000_000;

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    /// Each in order of start, once closed.
    pub tracks: BTreeMap<Track, Vec<Bar>>,
    /// How many commands were timed in each way.
    pub bases: BTreeMap<SpanBasis, u64>,
    bars: usize,
    /// Bars of a kind that start in the same slot of `1 << shift` nanoseconds have become one.
    shift: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Track {
    Own(ProcessId, TimelineActor),
    Others,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TimelineActor {
    Host,
    Queue(Option<ObjectId>, Option<PoolId>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display(rename_all = "lowercase")]
pub(crate) enum BarActivity {
    Kernel,
    Transfer,
    #[default]
    Other,
    Build,
    Wait,
}

#[derive(Debug, Default)]
pub(crate) struct Bar {
    pub start: u64,
    pub end: u64,
    pub activity: BarActivity,
    /// `None` for a call on the host.
    pub basis: Option<SpanBasis>,
    /// How many commands or calls it stands for.
    pub count: u64,
    /// Their lengths together.
    pub busy: u64,
    /// The first of them.
    pub call: u64,
    pub name: String,
    /// Whether others have other names.
    pub is_mixed: bool,
    pub bytes: u64,
}

impl Timeline {
    pub fn observe(&mut self, step: &TraceStep, offset: u64) {
        let Some(call) = step.entered() else { return };
        let Outcome::Returned { time, .. } = call.outcome else { return };
        let activity = match call.action() {
            action if action.runs_compiler() => BarActivity::Build,
            _ if is_wait(call) => BarActivity::Wait,
            _ if time.saturating_sub(call.entered()) >= SLOW_CALL => BarActivity::Other,
            _ => return,
        };
        let times = [call.entered(), time].map(|time| time.saturating_add(offset));
        let bar = Bar::new(times, activity, call.number, call.function.name());
        self.add(Track::Own(step.id, TimelineActor::Host), bar);
    }

    pub fn add_command(&mut self, step: &TraceStep, span: &CommandSpan, offset: u64) {
        let command = &span.command;
        let activity = match command.work {
            Work::Launch | Work::Run | Work::Native => BarActivity::Kernel,
            Work::Copy(..) | Work::Fill(_) | Work::Map(_) | Work::Unmap | Work::Migrate => {
                BarActivity::Transfer
            }
            Work::Advise | Work::FreeShared | Work::Acquire | Work::Relinquish => {
                BarActivity::Other
            }
            Work::Signal | Work::Await => BarActivity::Other,
            // They do no work, and `--timing` does not time them.
            Work::Marker | Work::Barrier => return,
        };
        *self.bases.entry(span.basis).or_default() += 1;
        let times = [span.start, span.end].map(|time| time.saturating_add(offset));
        let bar = Bar {
            basis: Some(span.basis),
            bytes: command.transferred().unwrap_or(0),
            ..Bar::new(times, activity, command.call.number, span.name())
        };
        let pool = step.device_of(command).and_then(|it| Some(step.residency.pool_of(it)?.id));
        self.add(Track::Own(step.id, TimelineActor::Queue(command.queue, pool)), bar);
    }

    pub fn close(&mut self) {
        if let Some(shift) = self.shift {
            self.fold(shift);
        }
        self.tracks.values_mut().for_each(|bars| bars.sort_by_key(|bar| (bar.start, bar.call)));
    }

    /// The length of a slot; `None` while each command has a bar of its own.
    pub fn resolution(&self) -> Option<u64> {
        self.shift.map(|shift| 1 << shift)
    }

    fn add(&mut self, track: Track, bar: Bar) {
        let has_room = self.tracks.len() < TRACKS || self.tracks.contains_key(&track);
        self.tracks.entry(if has_room { track } else { Track::Others }).or_default().push(bar);
        self.bars += 1;
        if self.bars == CAPACITY {
            for shift in self.shift.unwrap_or(0)..u64::BITS {
                self.fold(shift);
                if self.bars <= CAPACITY / 2 {
                    break;
                }
            }
        }
    }

    fn fold(&mut self, shift: u32) {
        let slot = |bar: &Bar| (bar.activity, bar.basis, bar.start >> shift);
        for bars in self.tracks.values_mut() {
            bars.sort_by_key(|bar| (slot(bar), bar.start));
            bars.dedup_by(|later, first| {
                let joins = slot(later) == slot(first);
                if joins {
                    first.absorb(later);
                }
                joins
            });
        }
        (self.bars, self.shift) = (self.tracks.values().map(Vec::len).sum(), Some(shift));
    }
}

impl Bar {
    fn new([start, end]: [u64; 2], activity: BarActivity, call: u64, name: &str) -> Self {
        let (end, name) = (end.max(start), name.chars().take(NAME_LENGTH).collect());
        Self { start, end, activity, count: 1, busy: end - start, call, name, ..Self::default() }
    }

    fn absorb(&mut self, later: &Self) {
        // Commands that are known only to be pending overlap, and that time counts once.
        let is_untimed = matches!(self.basis, Some(SpanBasis::Learnt | SpanBasis::Pending));
        let room = if is_untimed { later.end.saturating_sub(self.end) } else { u64::MAX };
        self.busy = self.busy.saturating_add(later.busy.min(room));
        self.end = self.end.max(later.end);
        self.count += later.count;
        self.is_mixed |= later.is_mixed || later.name != self.name;
        self.bytes = self.bytes.saturating_add(later.bytes);
    }
}
