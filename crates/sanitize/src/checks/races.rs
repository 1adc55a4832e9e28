//! `data-race`: which work-groups are watched, and where their memory has its cells.

use std::ops::Range;

use cltape_analyzer::kernel_rules::DATA_RACE;
use cltape_analyzer::{Finding, Severity};
use cltape_model::Launch;
use cltape_source::syntax::Space;

use super::Logged;
use crate::log::Fault;

/// How many work-items are watched in a kernel's first launches, and in the later ones.
const FIRST_ITEMS: u64 = 1 << 16;
const LATER_ITEMS: u64 = 1 << 11;
const FIRST_LAUNCHES: u64 = 8;

/// A cell tells 1,024 groups apart, and three times this many are watched.
const MOST_GROUPS: u64 = 256;

/// The size that is assumed where the driver chooses one.
const USUAL_GROUP: u64 = 64;

/// The folds of the table that a cell's tag can name. Tag 0 is an empty cell's.
const FOLDS: u64 = 256;
const PAIR_BYTES: u64 = 16;

/// The fields of a cell, as in `races.cl`.
const ITEM: u64 = 0x3ff;
const GROUP: u64 = 0x3ff << 10;
const SITE_SHIFT: u32 = 42;
const SITES: u32 = 1 << 14;

/// The groups of one launch that are watched. See `cltape_begin_watching`.
pub struct Sample {
    pub count: u64,
    pub interval_bits: u64,
    /// How many may have cells for their local memory.
    pub slots: u64,
    pub is_whole: bool,
}

impl Sample {
    /// `earlier` counts the kernel's launches so far.
    pub fn of(launch: &Launch, earlier: u64, wants_all: bool) -> Self {
        let ((group, items), budget) =
            (launch.items(), if earlier < FIRST_LAUNCHES { FIRST_ITEMS } else { LATER_ITEMS });
        let size = group.unwrap_or(USUAL_GROUP).max(1);
        let (count, groups) = ((budget / 3 / size).clamp(1, MOST_GROUPS), items.div_ceil(size));
        if wants_all || items <= budget || groups <= 3 * count {
            // Where a size is no multiple of the group's, each axis has one more, smaller group.
            let sizes =
                launch.global_size().into_iter().zip(launch.local_size().unwrap_or(vec![1; 3]));
            let slots = sizes.fold(1, |all: u64, (global, local)| {
                all.saturating_mul(global.div_ceil(local.max(1)))
            });
            return Self { count: slots, interval_bits: 0, slots, is_whole: true };
        }
        let interval_bits = (groups / count).ilog2() as u64 + 1;
        Self { count, interval_bits, slots: 3 * count, is_whole: false }
    }
}

/// Hands out the addresses of one context's table, launch after launch.
pub struct Cells {
    bits: u32,
    /// The first granule that no launch has had.
    next: u64,
}

impl Cells {
    /// `largest` is the most memory that one launch can write.
    pub fn new(largest: u64, wants_all: bool) -> Self {
        let bits =
            largest.max(1).ilog2().saturating_sub(1).clamp(18, if wants_all { 24 } else { 22 });
        Self { bits, next: FOLDS << bits }
    }

    pub fn bytes(&self) -> u64 {
        PAIR_BYTES << self.bits
    }

    /// The most bytes that one launch can have watched.
    pub fn room(&self, granule: u64) -> u64 {
        ((FOLDS - 1) << self.bits) * granule
    }

    /// Returns the `table` of `cltape_watch`, and whether the cells must be cleared first.
    pub fn reserve(&mut self, bytes: u64, granule: u64) -> ([u64; 4], bool) {
        let granules = bytes.div_ceil(granule);
        let must_clear = self.next + granules > FOLDS << self.bits;
        let first = if must_clear { 1 << self.bits } else { self.next };
        self.next = first + granules;
        ([self.bits.into(), granule.ilog2().into(), first, 0], must_clear)
    }
}

/// The bytes of an allocation that a launch can reach, and their place among its addresses.
pub struct Watched {
    pub bytes: Range<u64>,
    pub offset: u64,
}

pub fn describe(logged: &Logged<'_>) -> Option<Finding> {
    const NO_BARRIER: &str = "with no barrier between";
    let Logged { record, site, object, kernel, catalog, .. } = *logged;
    let [_, rival, own] = record.values;
    // The cell has only the low bits of the other site, so the nearest one with those is taken.
    let distance =
        ((rival >> SITE_SHIFT) as u32).wrapping_sub(record.site).wrapping_add(SITES / 2) % SITES;
    let other = catalog.site((record.site + distance).checked_sub(SITES / 2)?)?;
    let (is_local, is_same_group) = (object?.space == Space::Local, (rival ^ own) & GROUP == 0);
    let (element, action, other_action) = (logged.element(), site.action, other.action);
    let fence = if is_local { "CLK_LOCAL_MEM_FENCE" } else { "CLK_GLOBAL_MEM_FENCE" };
    let is_unfenced = record.fault == Fault::Unfenced;
    let (between, help) = match (is_unfenced, is_same_group) {
        (true, _) => (
            format!("and the barrier between lacks {fence}"),
            format!("add {fence} to the barrier's flags, unless one of the indices is wrong"),
        ),
        (false, true) => (
            NO_BARRIER.into(),
            format!("put `barrier({fence})` between the two, or make both accesses atomic"),
        ),
        (false, false) => (
            NO_BARRIER.into(),
            "no barrier orders two groups: use an atomic function, a second buffer, or a second \
             launch"
                .into(),
        ),
    };
    let who = if is_same_group { "another of its group" } else { "one of another group" };
    let message = format!(
        "in kernel `{kernel}`, one work-item {action}s {element} while {who} {other_action}s it, \
         {between}"
    );
    let severity = if is_local && !is_unfenced { Severity::Error } else { Severity::Warning };
    let rival_name = match is_same_group && (rival ^ own) & ITEM != 0 && rival & ITEM != ITEM {
        true => format!("the group's work-item {}", rival & ITEM),
        false => "another work-item".into(),
    };
    let mut finding = Finding::new(&DATA_RACE, severity, message).with_help(help);
    finding.other_source = Some(other.quote(format!("{rival_name} {other_action}s it here")));
    let is_allowed = other.allows(DATA_RACE.name);
    (!is_allowed).then(|| finding.with_source(site.quote(format!("{action}s {element}"))))
}
