//! The regions that are mapped, and which of them an unmap ends.

use std::collections::BTreeMap;
use std::ops::Range;

use opencl_sys::{CL_MAP_READ, CL_MAP_WRITE_INVALIDATE_REGION};

use crate::api::Arg;
use crate::layout::Layout;
use crate::{Args, ObjectId};

#[derive(Debug, Clone)]
pub struct Mapping<T> {
    /// `None` for shared virtual memory.
    pub mem: Option<ObjectId>,
    /// In addresses of the recorded process.
    pub layout: Layout,
    pub writable: bool,
    pub extra: T,
}

/// Whether the program may write what this call maps. Drivers take no flags as "all".
pub fn maps_writable(args: Args<'_>) -> bool {
    args.int(Arg::map_flags) != CL_MAP_READ
}

/// Whether the program means to read what this call maps, which makes that a read-back.
pub fn maps_results(args: Args<'_>) -> bool {
    let flags = args.int(Arg::map_flags);
    flags == 0 || flags & CL_MAP_READ != 0
}

/// Whether what this call maps starts with the object's contents.
pub fn maps_contents(args: Args<'_>) -> bool {
    args.int(Arg::map_flags) & CL_MAP_WRITE_INVALIDATE_REGION == 0
}

/// The live mappings of one process, by address. One address can be mapped many times.
#[derive(Debug)]
pub struct Mappings<T>(BTreeMap<u64, Vec<Mapping<T>>>);

impl<T> Default for Mappings<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Mappings<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mapping<T>> {
        self.0.values().flatten()
    }

    pub fn insert(&mut self, mapping: Mapping<T>) {
        self.0.entry(mapping.layout.extent().start).or_default().push(mapping);
    }

    /// The mapping that an unmap ends. An address does not say which of its mappings is meant,
    /// so the one that the program can write most of is kept for last.
    pub fn ended_by(&self, unmap: Args<'_>) -> Option<&Mapping<T>> {
        self.0.get(&unmap.int(Arg::ptr))?.get(self.index_of(unmap)?)
    }

    /// Removes what [`Self::ended_by`] gives.
    pub fn end(&mut self, unmap: Args<'_>) -> Option<Mapping<T>> {
        let (address, index) = (unmap.int(Arg::ptr), self.index_of(unmap)?);
        let here = self.0.get_mut(&address)?;
        let mapping = here.remove(index);
        if here.is_empty() {
            self.0.remove(&address);
        }
        Some(mapping)
    }

    /// Ends the mappings that `is_over` picks, as when their object is gone, and returns them.
    pub fn end_all(&mut self, is_over: impl Fn(&Mapping<T>) -> bool) -> Vec<Mapping<T>> {
        let mut ended = Vec::new();
        self.0.retain(|_, here| {
            ended.extend(here.extract_if(.., |mapping| is_over(mapping)));
            !here.is_empty()
        });
        ended
    }

    /// The nearest mapping that holds all of `range`.
    pub fn containing(&self, range: &Range<u64>) -> Option<&Mapping<T>> {
        // Mappings hardly ever nest, and a full search would make each transfer pay for all.
        const NESTING: usize = 8;
        let before = self.0.range(..=range.start).rev().take(NESTING);
        before.flat_map(|(_, here)| here.iter().rev()).find(|m| range.end <= m.layout.extent().end)
    }

    pub fn any_starts_in(&self, range: &Range<u64>) -> bool {
        self.0.range(range.clone()).next().is_some()
    }

    fn index_of(&self, unmap: Args<'_>) -> Option<usize> {
        let here = self.0.get(&unmap.int(Arg::ptr))?.iter().enumerate();
        let of_object = here.filter(|(_, mapping)| mapping.mem == unmap.object(Arg::memobj));
        let least = of_object.min_by_key(|(_, mapping)| (mapping.writable, mapping.layout.bytes()));
        least.map(|(index, _)| index)
    }
}
