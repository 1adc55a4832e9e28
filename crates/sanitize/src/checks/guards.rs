//! Checks a launch whose kernel cannot be rewritten, by running it on copies of its buffers.
//!
//! Each copy lies between two guard zones, which show a write outside. A read outside, or of
//! unwritten bytes, shows where other fills there change the results of trial launches.

use std::io;
use std::ops::Range;

use cltape_analyzer::kernel_rules::{OUT_OF_BOUNDS, UNINITIALIZED_VALUE};
use cltape_analyzer::{Finding, Severity};
use cltape_edit::Upload;
use cltape_format::layout::overlap;
use cltape_format::read::Trace;
use cltape_format::{CallId, ObjectId};
use cltape_model::text::{Count, Size};
use cltape_model::{Backing, Command, Launch, Mem, Objects};

use super::uninitialized::UnwrittenMemory;
use crate::run::{OwnQueue, Script};

/// As a float the first is tiny, so that adding to it shows, and the second is about 12.
const USUAL_FILL: u8 = 0x01;
const OTHER_FILL: u8 = 0x41;

/// The zones of a kernel's first launches, and of its later ones. Both suit any sub-buffer.
const WIDE_ZONE: u64 = 64 << 10;
const NARROW_ZONE: u64 = 4 << 10;
const WIDE_LAUNCHES: u64 = 16;

/// Only a kernel's first launches have trials, and only with this much memory.
const TRIED_LAUNCHES: u64 = 2;
const MOST_TRIED_BYTES: u64 = 32 << 20;

/// The copies that one launch runs on, and what was read around it.
pub struct GuardedLaunch {
    pub launch: u64,
    queue: OwnQueue,
    kernel: ObjectId,
    zone: u64,
    buffers: Vec<GuardedBuffer>,
    /// For each variation, the reads of all buffers in its two trials.
    trials: Vec<(Variation, [Vec<CallId>; 2])>,
}

struct GuardedBuffer {
    original: ObjectId,
    /// The arguments that get it.
    indices: Vec<u64>,
    size: u64,
    /// The bytes that nothing has written.
    gaps: Vec<Range<u64>>,
    /// The copy with its zones, and the sub-buffer without them.
    padded: ObjectId,
    copy: ObjectId,
    /// The reads of the zones before and after it.
    zones: Vec<CallId>,
}

impl GuardedBuffer {
    fn set_arguments(&self, kernel: ObjectId, to: ObjectId, script: &mut Script) -> io::Result<()> {
        self.indices.iter().try_for_each(|&index| script.set_buffer(kernel, index, Some(to)))
    }

    /// The zones before and after it, in `padded`.
    fn zone_ranges(&self, zone: u64) -> [Range<u64>; 2] {
        [0, zone + self.size].map(|start| start..start + zone)
    }
}

/// Which bytes get the other fill.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Variation {
    Nothing,
    Zones(usize),
    Gaps(usize),
}

impl GuardedLaunch {
    /// Gives the kernel the copies. All earlier commands must be over. `earlier` counts the
    /// kernel's launches so far.
    pub fn begin(
        (launch, kernel, objects): (&Launch, ObjectId, &Objects),
        earlier: u64,
        unwritten: &UnwrittenMemory,
        (queue, script): (OwnQueue, &mut Script<'_, '_>),
    ) -> io::Result<Self> {
        let zone = if earlier < WIDE_LAUNCHES { WIDE_ZONE } else { NARROW_ZONE };
        let given = launch
            .kernel
            .arguments
            .iter()
            .filter_map(|(&index, it)| Some((index, it.object?, objects.mem(it.object?)?)));
        let bytes = |mem: &Mem| mem.offset..mem.offset + mem.size;
        let mut buffers = Vec::<GuardedBuffer>::new();
        for (index, original, mem) in given.clone() {
            // Two copies of overlapping memory would not see each other's writes.
            let overlaps = given.clone().any(|(_, id, other)| {
                id != original
                    && other.allocation.call.id == mem.allocation.call.id
                    && overlap(&bytes(mem), &bytes(other))
            });
            if let Some(known) = buffers.iter_mut().find(|it| it.original == original) {
                known.indices.push(index);
            } else if mem.image.is_none() && mem.allocation.backing == Backing::Buffer && !overlaps
            {
                let padded = script.create_buffer(queue, mem.size.saturating_add(2 * zone))?;
                let copy = script.create_sub_buffer(padded, zone, mem.size)?;
                let gaps = unwritten.gaps(&mem.allocation, &bytes(mem));
                let gaps = gaps
                    .into_iter()
                    .map(|gap| gap.start - mem.offset..gap.end - mem.offset)
                    .collect();
                buffers.push(GuardedBuffer {
                    original,
                    indices: vec![index],
                    size: mem.size,
                    gaps,
                    padded,
                    copy,
                    zones: Vec::new(),
                });
            }
        }
        buffers.iter().try_for_each(|it| it.set_arguments(kernel, it.copy, script))?;
        Ok(Self { launch: launch.number, queue, kernel, zone, buffers, trials: Vec::new() })
    }

    /// A trial must leave no trace, so the launch may write only to the copies.
    pub fn run_trials(
        &mut self,
        command: &Command,
        earlier: u64,
        script: &mut Script<'_, '_>,
    ) -> io::Result<()> {
        let buffers = &self.buffers;
        let is_copied = |index| buffers.iter().any(|it| it.indices.contains(&index));
        let mut written = command.accesses.iter().filter(|access| access.mode.writes());
        if earlier >= TRIED_LAUNCHES
            || buffers.iter().map(|it| it.size).fold(0, u64::saturating_add) > MOST_TRIED_BYTES
            || !written.all(|access| access.through.is_some_and(|it| is_copied(it.index)))
        {
            return Ok(());
        }
        let with_gaps =
            (0..buffers.len()).filter(|&at| !buffers[at].gaps.is_empty()).map(Variation::Gaps);
        let variations = [Variation::Nothing]
            .into_iter()
            .chain((0..buffers.len()).map(Variation::Zones))
            .chain(with_gaps);
        let mut trials: Vec<(_, [_; 2])> = variations.map(|it| (it, Default::default())).collect();
        // Twice, since results that change by themselves prove nothing.
        for round in 0..2 {
            for (variation, reads) in &mut trials {
                self.fill(Some(*variation), script)?;
                script.launch_like(self.queue, &command.call)?;
                let all = buffers.iter().map(|it| script.read(self.queue, it.copy, 0..it.size));
                reads[round] = all.collect::<io::Result<_>>()?;
            }
        }
        self.trials = trials;
        Ok(())
    }

    /// For the real launch there is no variation.
    pub fn fill(
        &self,
        variation: Option<Variation>,
        script: &mut Script<'_, '_>,
    ) -> io::Result<()> {
        let (queue, zone) = (self.queue, self.zone);
        for (at, buffer) in self.buffers.iter().enumerate() {
            let fill = |varied| if variation == Some(varied) { OTHER_FILL } else { USUAL_FILL };
            for range in buffer.zone_ranges(zone) {
                script.fill(queue, buffer.padded, range, fill(Variation::Zones(at)))?;
            }
            script.copy(queue, [buffer.original, buffer.copy], buffer.size)?;
            for gap in buffer.gaps.iter().filter(|_| variation.is_some()) {
                script.fill(queue, buffer.copy, gap.clone(), fill(Variation::Gaps(at)))?;
            }
        }
        script.finish(queue.queue)
    }

    /// After the launch, gives the program its results and its arguments back.
    pub fn end(mut self, script: &mut Script<'_, '_>) -> io::Result<Self> {
        for buffer in &mut self.buffers {
            script.copy(self.queue, [buffer.copy, buffer.original], buffer.size)?;
            for range in buffer.zone_ranges(self.zone) {
                buffer.zones.push(script.read(self.queue, buffer.padded, range)?);
            }
            buffer.set_arguments(self.kernel, buffer.original, script)?;
            [buffer.copy, buffer.padded]
                .into_iter()
                .try_for_each(|it| script.release_buffer(it))?;
        }
        Ok(self)
    }
}

/// What guard zones or trials have shown of one argument.
pub struct Symptom {
    pub index: u64,
    size: u64,
    kind: SymptomKind,
}

enum SymptomKind {
    /// With the offset of the nearest byte that was written.
    Writes(i64),
    ReadsOutside,
    ReadsUnwritten,
}

impl GuardedLaunch {
    pub fn symptoms(
        &self,
        trace: &Trace,
        delivered: &dyn Fn(CallId) -> Option<Upload>,
    ) -> Vec<Symptom> {
        let bytes =
            |read: &CallId| delivered(*read).and_then(|it| it.read(trace).ok()).unwrap_or_default();
        let hashes = |reads: &[CallId]| {
            reads.iter().map(|&read| delivered(read)?.hash()).collect::<Option<Vec<_>>>()
        };
        let symptom = |buffer: &GuardedBuffer, kind| Symptom {
            index: buffer.indices[0],
            size: buffer.size,
            kind,
        };
        let mut found = Vec::new();
        for buffer in &self.buffers {
            let [before, after] =
                [0, 1].map(|side| buffer.zones.get(side).map(bytes).unwrap_or_default());
            let below =
                before.iter().rev().position(|&it| it != USUAL_FILL).map(|at| -1 - at as i64);
            let above = after
                .iter()
                .position(|&it| it != USUAL_FILL)
                .map(|at| (buffer.size + at as u64) as i64);
            found
                .extend(above.or(below).map(|offset| symptom(buffer, SymptomKind::Writes(offset))));
        }
        let is_steady = |[first, second]: &[Vec<CallId>; 2]| {
            hashes(first).is_some_and(|it| Some(it) == hashes(second))
        };
        let Some((_, usual)) = self.trials.first().filter(|(_, reads)| is_steady(reads)) else {
            return found;
        };
        for (variation, reads) in self
            .trials
            .iter()
            .filter(|(_, reads)| is_steady(reads) && hashes(&reads[0]) != hashes(&usual[0]))
        {
            // The fill itself stays wherever the kernel does not write.
            let differs = |(usual, varied)| {
                let mut pairs = bytes(usual).into_iter().zip(bytes(varied));
                pairs.any(|pair| pair.0 != pair.1 && pair != (USUAL_FILL, OTHER_FILL))
            };
            found.extend(match *variation {
                Variation::Zones(at) => Some(symptom(&self.buffers[at], SymptomKind::ReadsOutside)),
                Variation::Gaps(at) if usual[0].iter().zip(&reads[0]).any(differs) => {
                    Some(symptom(&self.buffers[at], SymptomKind::ReadsUnwritten))
                }
                _ => None,
            });
        }
        found
    }
}

impl Symptom {
    pub fn describe(&self, kernel: &str, name: &str) -> Finding {
        let size = Size(self.size);
        let what = match self.kind {
            SymptomKind::Writes(offset @ ..0) => {
                format!("writes {} before `{name}`", Count(offset.unsigned_abs(), "byte"))
            }
            SymptomKind::Writes(offset) => {
                format!("writes at byte {offset} of `{name}`, which has {size}")
            }
            SymptomKind::ReadsOutside => format!(
                "reads outside `{name}`, which has {size}: its results depend on the bytes there"
            ),
            SymptomKind::ReadsUnwritten => format!(
                "reads bytes of `{name}` that nothing has written: its results depend on them"
            ),
        };
        let (rule, severity) = match self.kind {
            SymptomKind::ReadsUnwritten => (&UNINITIALIZED_VALUE, Severity::Warning),
            _ => (&OUT_OF_BOUNDS, Severity::Error),
        };
        let mut finding = Finding::new(rule, severity, format!("kernel `{kernel}` {what}"));
        finding
            .note("the kernel could not be rewritten, so the line and the work-item are not known");
        finding
    }
}
