//! What happened in a run, folded to a size that a page can show however long the run was.
//!
//! Times here are nanoseconds since the earliest trace began.

pub(crate) mod buffers;
pub(crate) mod curve;
pub(crate) mod gauges;
pub(crate) mod kernels;
pub(crate) mod memory;
mod spans;
pub(crate) mod timeline;

use std::collections::BTreeMap;

use cltape_format::facts::{self, End};
use cltape_format::read::Trace;
use cltape_format::{Call, Outcome};
use cltape_model::residency::{Pool, PoolId, ProcessId};
use cltape_stats::Stats;

use self::buffers::Buffers;
use self::gauges::{GaugeTarget, Gauges};
use self::kernels::KernelHistory;
use self::memory::DeviceHistory;
pub use self::spans::{CommandSpan, SpanBasis, Spans};
use self::timeline::Timeline;
use crate::Site;
use crate::run::{MergedRun, TraceStep, distinct};

const FAILURES_KEPT: usize = 24;

/// [`crate::analyze`] fills it, and [`crate::html`] shows it.
#[derive(Debug, Default)]
pub struct RunHistory {
    /// When the earliest trace began, in nanoseconds since 1970.
    pub(crate) started: u64,
    /// How much later each trace began.
    offsets: Vec<u64>,
    spans: Spans,
    pub(crate) duration: u64,
    pub(crate) processes: BTreeMap<ProcessId, ProcessRecord>,
    pub(crate) pools: BTreeMap<PoolId, Pool>,
    pub(crate) memory: BTreeMap<PoolId, DeviceHistory>,
    pub(crate) gauges: BTreeMap<GaugeTarget, Gauges>,
    pub(crate) timeline: Timeline,
    pub(crate) buffers: Buffers,
    pub(crate) kernels: KernelHistory,
    /// One for each trace.
    pub(crate) stats: Vec<Stats>,
    /// The first calls that failed or never returned, other than queries.
    pub(crate) failures: Vec<CallFailure>,
    pub(crate) failure_count: u64,
}

#[derive(Debug, Default)]
pub(crate) struct ProcessRecord {
    pub facts: facts::Process,
    pub calls: u64,
    pub began: u64,
    pub ended: u64,
    pub end: End,
    pub resident_peak: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct CallFailure {
    pub site: Site,
    /// The devices that the call was meant for.
    pub pools: Vec<PoolId>,
}

impl RunHistory {
    /// An empty history, for the traces that are about to be analyzed.
    pub fn new(traces: &[Trace]) -> Self {
        let starts: Vec<_> = distinct(traces).into_iter().map(Trace::started).collect();
        let started = starts.iter().copied().min().unwrap_or(0);
        let offsets = starts.iter().map(|start| start - started).collect();
        Self { started, offsets, ..Self::default() }
    }

    pub(crate) fn observe(&mut self, step: &TraceStep) {
        let offset = self.offset(step.id);
        let now = offset.saturating_add(step.event.time);
        self.duration = self.duration.max(now);
        self.follow_process(step, now);
        for change in step.changes {
            self.memory.entry(change.resident().pool).or_default().follow(change, now);
        }
        self.buffers.observe(step, now);
        self.kernels.observe(step);
        self.timeline.observe(step, offset);
        self.spans.apply(step.id, step.event, step.effects, |span| {
            self.kernels.add_time(step.id, &span);
            self.timeline.add_command(step, &span, offset);
        });
        if let Some(call) = step.entered().filter(|call| is_failure(call)) {
            self.failure_count += 1;
            if self.failures.len() < FAILURES_KEPT {
                let pools = step.pools_of(call.args().queue().or(call.args().subject()));
                let pools = pools.iter().map(|pool| pool.id).collect();
                self.failures.push(CallFailure { site: step.site(call), pools });
            }
        }
    }

    pub(crate) fn close(&mut self, run: &MergedRun) {
        self.pools = run.residency.pools().iter().map(|pool| (pool.id, pool.clone())).collect();
        self.read_gauges(run);
        self.timeline.close();
        self.kernels.read_sources(run);
        self.buffers.read_names(run);
        self.stats = run.recordings.iter().map(|it| Stats::of(it.trace, run.sources)).collect();
    }

    pub(crate) fn time_of(&self, site: &Site) -> u64 {
        self.offset(site.process_id()).saturating_add(site.time)
    }

    fn follow_process(&mut self, step: &TraceStep, now: u64) {
        let newcomer = || ProcessRecord { began: now, ..ProcessRecord::default() };
        let process = self.processes.entry(step.id).or_insert_with(newcomer);
        process.calls += u64::from(step.entered().is_some());
        if let Some(end) = step.ended() {
            (process.facts, process.ended, process.end) = (step.process.facts.clone(), now, end);
        }
    }

    fn offset(&self, process: ProcessId) -> u64 {
        self.offsets.get(process.trace).copied().unwrap_or(0)
    }
}

fn is_failure(call: &Call) -> bool {
    call.outcome == Outcome::Unfinished || call.error().is_some() && !call.action().only_asks()
}
