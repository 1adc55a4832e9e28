//! The contents of one argument, as elements of a type.

use std::ops::RangeInclusive;
use std::slice::ChunksExact;

use cltape_compare::npy;
use cltape_format::image::Image;
use cltape_model::text::{Count, Grouped};
use cltape_model::{Element, Number};

use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Array {
    pub(super) type_name: String,
    pub(super) element: Element,
    pub(super) image: Option<Image>,
    /// The index of its first element among the argument's.
    pub(super) first: u64,
    pub(super) bytes: Vec<u8>,
}

impl Array {
    /// Bytes at the end that fill no element are left out.
    pub(super) fn elements(&self) -> ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.element.size as usize)
    }

    pub(super) fn numbers(&self, element: &[u8]) -> impl Iterator<Item = Number> {
        self.element.fields.iter().flat_map(|field| field.numbers(element))
    }

    pub fn count(&self) -> u64 {
        self.elements().len() as u64
    }

    /// The offset of the first element with a NaN, from the one that holds this byte on.
    pub fn first_nan(&self, from: u64) -> Option<u64> {
        let has_nan = |element| self.numbers(element).any(|it| it.value().is_nan());
        let first = from / self.element.size;
        let index = first + self.elements().skip(first as usize).position(has_nan)? as u64;
        Some(index * self.element.size)
    }

    /// The range may reach past the end.
    pub(super) fn part(mut self, elements: &RangeInclusive<u64>) -> Result<Self> {
        let (count, size) = (self.count(), self.element.size);
        self.first = *elements.start();
        if self.first >= count {
            let (first, count) = (self.first, Count(count, "element"));
            return Err(Error::Request(format!(
                "there is no element {first}: the argument has {count}, numbered from 0"
            )));
        }
        self.bytes.truncate((count.min(elements.end().saturating_add(1)) * size) as usize);
        self.bytes.drain(..(self.first * size) as usize);
        Ok(self)
    }

    /// Its extents, the slowest first: an image's own, or rows of `width` elements.
    pub(super) fn shape(&self, width: Option<u64>) -> Result<Vec<u64>> {
        let count = self.count();
        let pixels = self.image.map(|it| it.size).filter(|it| it.iter().product::<u64>() == count);
        match (width, pixels) {
            (Some(width), _) if count.is_multiple_of(width) => Ok(vec![count / width, width]),
            (Some(width), _) => Err(Error::Request(format!(
                "{} do not make whole rows of {}; --elements picks those that do",
                Count(count, "element"),
                Grouped(width)
            ))),
            (None, Some([width, height, 1])) => Ok(vec![height, width]),
            (None, Some([width, height, depth])) => Ok(vec![depth, height, width]),
            (None, None) => Ok(vec![count]),
        }
    }

    pub fn to_npy(&self, width: Option<u64>) -> Result<Vec<u8>> {
        Ok(npy::encode(&self.bytes, &self.element, &self.shape(width)?))
    }
}
