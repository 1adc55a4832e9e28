//! `uninitialized-value`: the marks of private arrays, and of buffers that the host has not filled.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use cltape_analyzer::kernel_rules::UNINITIALIZED_VALUE;
use cltape_analyzer::{Finding, Severity};
use cltape_format::ObjectId;
use cltape_model::{Allocation, Backing};
use cltape_source::syntax::{NodeId, Space};
use rangemap::RangeSet;

use super::Logged;
use crate::rewrite::Rewriter;
use crate::run::{OwnQueue, Script};

/// Each has one byte of marks.
pub const WORD: u64 = 4;

/// A larger private array gets no marks, as every work-item would have to clear them.
const LARGEST_ARRAY: u64 = 64 << 10;

/// Memory that the host has filled in more pieces than this counts as filled.
const MOST_GAPS: usize = 1024;

impl Rewriter<'_> {
    /// The statement that goes before the declaration of a variable.
    pub fn add_marks(&mut self, variable: NodeId) -> String {
        let ty = self.syntax.type_of(variable);
        if !(self.checks.uninitialized
            && ty.holds_array
            && self.syntax[variable].children.is_empty()
            && ty.space == Space::Private
            && (1..=LARGEST_ARRAY).contains(&ty.size))
        {
            return String::new();
        }
        self.frame.marked.insert(variable);
        let (marks, count) = (self.marks_of(variable), ty.size.div_ceil(WORD));
        self.frame.hoisted += &format!("uchar {marks}[{count}]; ");
        format!("cltape_clear({marks}, {count}); ")
    }

    pub fn marks_of(&self, variable: NodeId) -> String {
        match self.frame.marked.contains(&variable) {
            true => format!("cltape_marks{}", variable.number()),
            false => "0".into(),
        }
    }
}

/// The allocations with bytes that nothing is known to have written, by the calls that made them.
#[derive(Default)]
pub struct UnwrittenMemory(HashMap<u64, Unwritten>);

struct Unwritten {
    /// What no command other than a checked launch has written.
    gaps: RangeSet<u64>,
    /// From its first checked launch on, the device keeps track.
    marks: Option<(OwnQueue, ObjectId)>,
}

impl UnwrittenMemory {
    pub fn add(&mut self, allocation: &Allocation) {
        let starts_empty = match allocation.backing {
            Backing::Buffer => !allocation.has_contents(),
            Backing::Shared(_) => !allocation.is_host_backed(),
            Backing::Image | Backing::Pipe => false,
        };
        if let Some(size @ 1..) =
            allocation.size.filter(|_| starts_empty && allocation.is_granted())
        {
            let gaps = RangeSet::from_iter(std::iter::once(0..size));
            self.0.insert(allocation.call.number, Unwritten { gaps, marks: None });
        }
    }

    /// What no command has written, unless a checked launch may have.
    pub fn gaps(&self, allocation: &Allocation, within: &Range<u64>) -> Vec<Range<u64>> {
        let known = self.0.get(&allocation.call.number).filter(|it| it.marks.is_none());
        let gaps = known.into_iter().flat_map(|it| it.gaps.overlapping(within));
        gaps.map(|gap| gap.start.max(within.start)..gap.end.min(within.end)).collect()
    }

    pub fn write(
        &mut self,
        allocation: &Allocation,
        bytes: Range<u64>,
        script: &mut Script<'_, '_>,
    ) -> io::Result<()> {
        let known = self.0.get_mut(&allocation.call.number);
        let Some(known) = known.filter(|it| !bytes.is_empty() && it.gaps.overlaps(&bytes)) else {
            return Ok(());
        };
        let words = bytes.start / WORD..bytes.end.min(allocation.size.unwrap_or(0)).div_ceil(WORD);
        known.gaps.remove(bytes);
        match known.marks {
            _ if known.gaps.is_empty() || known.gaps.len() > MOST_GAPS => {
                self.forget(allocation, script)
            }
            Some((queue, marks)) => script.fill(queue, marks, words, 1),
            None => Ok(()),
        }
    }

    /// From now on all of it counts as written.
    pub fn forget(
        &mut self,
        allocation: &Allocation,
        script: &mut Script<'_, '_>,
    ) -> io::Result<()> {
        let marks = self.0.remove(&allocation.call.number).and_then(|it| it.marks);
        marks.map_or(Ok(()), |(_, marks)| script.release_buffer(marks))
    }

    /// The buffer with the marks of an allocation that needs them.
    pub fn marks(
        &mut self,
        allocation: &Allocation,
        queue: OwnQueue,
        script: &mut Script<'_, '_>,
    ) -> io::Result<Option<ObjectId>> {
        let (Some(known), Some(size)) = (self.0.get_mut(&allocation.call.number), allocation.size)
        else {
            return Ok(None);
        };
        if known.marks.is_none() {
            let (words, marks) =
                (size.div_ceil(WORD), script.create_buffer(queue, size.div_ceil(WORD))?);
            script.fill(queue, marks, 0..words, 1)?;
            for gap in known.gaps.iter() {
                let end = if gap.end == size { words } else { gap.end / WORD };
                script.fill(queue, marks, gap.start.div_ceil(WORD)..end, 0)?;
            }
            known.marks = Some((queue, marks));
        }
        Ok(known.marks.map(|(_, marks)| marks))
    }
}

pub fn describe(logged: &Logged<'_>) -> Finding {
    let (element, kernel) = (logged.element(), logged.kernel);
    let help = match logged.object.map(|object| object.space) {
        Some(Space::Local) => {
            "local memory starts undefined in every group: write it, and pass a barrier, \
             before the read"
        }
        Some(Space::Private) => {
            "give the array an initializer, such as `= {0}`, or write the element before the read"
        }
        _ => {
            "a new buffer need not hold zeros: fill it with clEnqueueFillBuffer, or have a \
             kernel write it first"
        }
    };
    Finding::new(
        &UNINITIALIZED_VALUE,
        Severity::Warning,
        format!("kernel `{kernel}` reads {element}, which nothing has written"),
    )
    .with_source(logged.site.quote("its value is undefined"))
    .with_help(help)
}
