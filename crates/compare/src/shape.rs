//! The numbers in a piece of memory whose gaps have been taken out.

use std::ops::Range;
use std::rc::Rc;

use cltape_format::layout::Layout;
use cltape_model::{Element, Field, Scalar};

use super::OrderedBy;
use super::types::{Type, Types};
use super::writers::{Author, Lineage, Writer};

/// A longer field of an element is an array, whose numbers are all of one lane.
const WIDEST_VECTOR: u64 = 16;

#[derive(Debug, Default)]
pub struct Shape {
    /// The number of the call that made the allocation.
    pub allocation: Option<u64>,
    /// In ascending order and without gaps.
    pub spans: Vec<Stretch>,
    pub lineage: Lineage,
}

/// Bytes that have one source.
#[derive(Debug, Clone)]
pub struct Stretch {
    pub bytes: Range<usize>,
    /// `None` for what the host has put there.
    pub source: Option<Author>,
    /// The name of the argument that it was written through.
    pub argument: Option<Rc<str>>,
    /// With how far into an element the span starts.
    typed: Option<(Type, u64)>,
}

/// One component of a vector or one field of a struct, over all elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Component {
    pub scalar: Scalar,
    /// Where it is in an element.
    offset: u64,
    /// The bytes from one of its numbers to the next.
    step: u64,
}

impl Component {
    const BYTES: Self = Self { scalar: Scalar::Unsigned(1), offset: 0, step: 1 };

    fn of(element: &Element, &Field { offset, scalar, count }: &Field, index: u64) -> Self {
        if count > WIDEST_VECTOR {
            Self { scalar, offset, step: scalar.size() }
        } else {
            Self { scalar, offset: offset + index * scalar.size(), step: element.size }
        }
    }

    /// How far along the lane the number at this offset is.
    pub fn place(self, at: usize) -> usize {
        at / self.step as usize
    }
}

impl Shape {
    pub fn plain(size: usize) -> Self {
        Self {
            spans: vec![Stretch { bytes: 0..size, source: None, argument: None, typed: None }],
            ..Self::default()
        }
    }

    /// `sources` gives the parts of a range that have one, in ascending order.
    pub fn new(
        allocation: u64,
        layout: Layout,
        sources: impl Fn(Range<u64>) -> Vec<(Range<u64>, Author)>,
        types: &Types<'_>,
    ) -> Self {
        let (mut spans, mut packed) = (Vec::new(), 0);
        let mut last: Option<(Writer, Option<Type>, Option<Rc<str>>)> = None;
        let mut push = |range: Range<u64>, source: Option<Author>| {
            let writer = source.as_ref().and_then(Author::writer);
            if writer.is_some() && last.as_ref().map(|(writer, ..)| writer) != writer {
                let describe =
                    |it: &Writer| (it.clone(), types.of(it), types.argument_name(it).map(Rc::from));
                last = writer.map(describe);
            }
            let typed = writer.zip(last.as_ref()).and_then(|(writer, (_, kind, _))| {
                let kind = kind.clone()?;
                let distance = range.start.wrapping_sub(writer.origin) as i64;
                let phase = distance.checked_rem_euclid(kind.element.size as i64)?;
                Some((kind, phase as u64))
            });
            let bytes = packed..packed + (range.end - range.start) as usize;
            packed = bytes.end;
            let argument = writer.and(last.as_ref()).and_then(|(.., name)| name.clone());
            spans.extend((!bytes.is_empty()).then_some(Stretch { bytes, source, argument, typed }));
        };
        for run in layout.runs() {
            let mut at = run.start;
            for (part, source) in sources(run.clone()) {
                push(at..part.start, None);
                at = part.end;
                push(part, Some(source));
            }
            push(at..run.end, None);
        }
        Self { allocation: Some(allocation), spans, lineage: Lineage::default() }
    }

    pub fn size(&self) -> usize {
        self.spans.last().map_or(0, |span| span.bytes.end)
    }

    /// The one kind of number that it holds, if it is a plain array.
    pub fn scalar(&self, size: u64) -> Option<Scalar> {
        let typed = self.spans.iter().filter_map(|span| span.typed.as_ref());
        let mut scalars =
            typed.flat_map(|(kind, _)| kind.element.fields.iter().map(|field| field.scalar));
        let first = scalars.next()?;
        (size.is_multiple_of(first.size()) && scalars.all(|scalar| scalar == first))
            .then_some(first)
    }
}

impl Stretch {
    pub fn writer(&self) -> Option<&Writer> {
        self.source.as_ref()?.writer()
    }

    /// The atomics of the kernel that wrote it, where their order can show.
    pub fn ordered_by(&self) -> Option<&OrderedBy> {
        self.writer()?.ordered_by.as_ref()
    }

    pub fn is_typed(&self) -> bool {
        self.typed.is_some()
    }

    /// What it is an array of, and how far into an element it starts.
    pub fn element(&self) -> Option<(&Element, u64)> {
        self.typed.as_ref().map(|(kind, phase)| (&*kind.element, *phase))
    }

    pub fn is_normalized(&self) -> bool {
        self.typed.as_ref().is_some_and(|(kind, _)| kind.is_normalized)
    }

    /// One element's worth of its numbers, in runs of one type, with `None` for padding. A run that
    /// is longer than any vector is all of one lane.
    pub fn period(&self) -> Vec<(Option<Scalar>, usize)> {
        let size = self.element().map_or(1, |(element, _)| element.size as usize);
        let bytes = self.bytes.start..self.bytes.end.min(self.bytes.start + size);
        let (mut runs, mut end, mut before) = (Vec::new(), bytes.start, None);
        Self { bytes: bytes.clone(), ..self.clone() }.for_each_number(|at, lane| {
            runs.extend((at > end).then(|| (None, at - end)));
            let is_short = lane.step == size as u64;
            match runs.last_mut() {
                Some((Some(scalar), count))
                    if before == Some(lane)
                        || (*scalar == lane.scalar
                            && is_short
                            && *count < WIDEST_VECTOR as usize) =>
                {
                    *count += 1;
                }
                _ => runs.push((Some(lane.scalar), 1)),
            }
            (end, before) = (at + lane.scalar.size() as usize, Some(lane));
        });
        runs.extend((bytes.end > end).then(|| (None, bytes.end - end)));
        runs
    }

    /// Calls `visit` with each number's offset. Padding is left out, and a number that the span
    /// holds only in part comes as bytes.
    pub(super) fn for_each_number(&self, mut visit: impl FnMut(usize, Component)) {
        let Some((Type { element, .. }, phase)) = &self.typed else {
            return self.bytes.clone().for_each(|at| visit(at, Component::BYTES));
        };
        let (start, end) = (self.bytes.start as i64, self.bytes.end as i64);
        for base in (start - *phase as i64..end).step_by(element.size as usize) {
            for field in &element.fields {
                let size = field.scalar.size() as i64;
                let first = base + field.offset as i64;
                let before = ((start - first).max(0) / size) as u64;
                let all = (before..field.count).map(|index| (index, first + index as i64 * size));
                for (index, at) in all.take_while(|&(_, at)| at < end) {
                    if start <= at && at + size <= end {
                        visit(at as usize, Component::of(element, field, index));
                    } else {
                        let part = at.max(start)..end.min(at + size);
                        part.for_each(|at| visit(at as usize, Component::BYTES));
                    }
                }
            }
        }
    }
}
