//! The numbers in a piece of memory whose gaps have been taken out.

use std::ops::Range;

use cltape_format::layout::Layout;
use cltape_source::{Element, Scalar};

use super::types::{Type, Types};
use super::writers::Writer;

const BYTE: Scalar = Scalar::Unsigned(1);

#[derive(Debug, Default)]
pub struct Shape {
    /// The number of the call that made the allocation.
    pub allocation: Option<u64>,
    /// In ascending order and without gaps.
    pub spans: Vec<Span>,
}

/// Bytes that have one writer, or none.
#[derive(Debug, Clone)]
pub struct Span {
    pub bytes: Range<usize>,
    pub writer: Option<Writer>,
    /// With how far into an element the span starts.
    typed: Option<(Type, u64)>,
}

impl Shape {
    pub fn plain(size: usize) -> Self {
        Self { allocation: None, spans: vec![Span { bytes: 0..size, writer: None, typed: None }] }
    }

    /// `written` gives the parts of a range that have a writer, in ascending order.
    pub fn new(
        allocation: u64,
        layout: Layout,
        written: impl Fn(Range<u64>) -> Vec<(Range<u64>, Writer)>,
        types: &mut Types<'_>,
    ) -> Self {
        let (mut spans, mut packed) = (Vec::new(), 0);
        let mut last: Option<(Writer, Option<Type>)> = None;
        let mut push = |range: Range<u64>, writer: Option<Writer>| {
            if writer.is_some() && last.as_ref().map(|(writer, _)| writer) != writer.as_ref() {
                last = writer.clone().map(|writer| (writer.clone(), types.of(&writer)));
            }
            let typed = writer.as_ref().zip(last.as_ref()).and_then(|(writer, (_, kind))| {
                let kind = kind.clone()?;
                let distance = range.start.wrapping_sub(writer.origin) as i64;
                let phase = distance.checked_rem_euclid(kind.element.size as i64)?;
                Some((kind, phase as u64))
            });
            let bytes = packed..packed + (range.end - range.start) as usize;
            packed = bytes.end;
            spans.extend((!bytes.is_empty()).then_some(Span { bytes, writer, typed }));
        };
        for run in layout.runs() {
            let mut at = run.start;
            for (part, writer) in written(run.clone()) {
                push(at..part.start, None);
                at = part.end;
                push(part, Some(writer));
            }
            push(at..run.end, None);
        }
        Self { allocation: Some(allocation), spans }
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

impl Span {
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

    /// Calls `visit` with each number's offset. Padding is left out, and a number that the span
    /// holds only in part comes as bytes.
    pub fn for_each_number(&self, mut visit: impl FnMut(usize, Scalar)) {
        let Some((Type { element, .. }, phase)) = &self.typed else {
            return self.bytes.clone().for_each(|at| visit(at, BYTE));
        };
        let (start, end) = (self.bytes.start as i64, self.bytes.end as i64);
        for base in (start - *phase as i64..end).step_by(element.size as usize) {
            for field in &element.fields {
                let size = field.scalar.size() as i64;
                let first = base + field.offset as i64;
                let before = ((start - first).max(0) / size) as u64;
                let offsets = (before..field.count).map(|index| first + index as i64 * size);
                for at in offsets.take_while(|&at| at < end) {
                    if start <= at && at + size <= end {
                        visit(at as usize, field.scalar);
                    } else {
                        (at.max(start)..end.min(at + size)).for_each(|at| visit(at as usize, BYTE));
                    }
                }
            }
        }
    }
}
