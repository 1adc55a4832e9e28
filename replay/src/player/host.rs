//! The player's stand-ins for the program's memory, and the copying into and out of them.

use std::collections::HashMap;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use cltape_format::api::abi::word;
use cltape_format::layout::Layout;
use memmap2::{MmapMut, MmapOptions};

use super::Result;
use crate::job::Halt;
use crate::sys::Sparse;

/// Zeroed memory that stays in place.
pub enum Room {
    Small(Vec<u128>),
    /// Aligned to a page, and costing nothing until it is touched.
    Pages(MmapMut),
}

impl Room {
    pub fn new(size: u64) -> Result<Self> {
        const SMALL: u64 = 256 << 10;
        match size {
            ..=SMALL => Ok(Self::Small(vec![0; (size as usize).div_ceil(16).max(1)])),
            _ => Self::pages(size),
        }
    }

    pub fn pages(size: u64) -> Result<Self> {
        let pages = MmapOptions::new().len(size.max(1) as usize).no_reserve_swap().map_anon();
        pages.map(Self::Pages).map_err(|error| not_to_be_had(size, error))
    }

    pub fn address(&mut self) -> u64 {
        match self {
            Self::Small(words) => word(words.as_mut_ptr()),
            Self::Pages(pages) => word(pages.as_mut_ptr()),
        }
    }
}

/// The size is the trace's, so the system's refusal must not end the player.
pub fn filled(byte: u8, size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).map_err(|error| not_to_be_had(size, error))?;
    bytes.resize(size as usize, byte);
    Ok(bytes)
}

fn not_to_be_had(size: u64, error: impl std::fmt::Display) -> Halt {
    Halt::incomplete(format!("{size} bytes of host memory are not to be had: {error}"))
}

/// A mirror of the recorded address space, in which reads land. Transfers that shared memory in
/// the program share it here, so a pending read can feed a write.
#[derive(Default)]
pub struct Host {
    windows: HashMap<u64, Option<Sparse>>,
}

impl Host {
    /// Where a recorded range is mirrored; `None` where the system grants no such mirror.
    pub fn mirror(&mut self, range: &Range<u64>) -> Option<u64> {
        const WINDOW: u64 = 1 << 36;
        const MAX_WINDOWS: usize = 64;
        let (window, offset) = (range.start / WINDOW, range.start % WINDOW);
        let fits = range.end - range.start <= WINDOW - offset;
        if !fits || (self.windows.len() == MAX_WINDOWS && !self.windows.contains_key(&window)) {
            return None;
        }
        let room = self.windows.entry(window).or_insert_with(|| Sparse::new(WINDOW));
        room.as_mut()?.open(offset..offset + (range.end - range.start))
    }
}

/// Bytes of the player's own address space: of a [`Room`], a mapping or a shared allocation.
#[derive(Debug, Clone, Copy)]
pub struct Bytes(Layout);

impl Bytes {
    /// # Safety
    /// The layout must lie in memory that stays valid as long as this is used.
    pub unsafe fn new(layout: Layout) -> Self {
        Self(layout)
    }

    pub fn layout(&self) -> Layout {
        self.0
    }

    pub fn runs(&self) -> impl Iterator<Item = &[u8]> {
        self.0.runs().map(|run| {
            let start = std::ptr::with_exposed_provenance(run.start as usize);
            // SAFETY: the creator vouched for the layout.
            unsafe { std::slice::from_raw_parts(start, (run.end - run.start) as usize) }
        })
    }

    /// Copies `blocks` in, one after the other. For each run of bytes, given as an address in
    /// `recorded`, only the parts that `open` lists are written.
    pub fn fill(
        &self,
        recorded: Layout,
        blocks: impl Iterator<Item = Result<Vec<u8>>>,
        open: impl Fn(Range<u64>) -> Vec<Range<u64>>,
    ) -> Result {
        let (mut pairs, mut pair) = (recorded.paired_with(self.0), (0..0, 0));
        for block in blocks {
            let block = block?;
            let mut rest = &block[..];
            while !rest.is_empty() {
                if pair.0.start == pair.0.end {
                    pair = pairs.next().ok_or_else(|| Halt::incomplete(WRONG_SIZE))?;
                }
                let (source, target) = (pair.0.start, pair.1);
                let len = (rest.len() as u64).min(pair.0.end - source);
                for part in open(source..source + len) {
                    let bytes = &rest[(part.start - source) as usize..(part.end - source) as usize];
                    let to = with_exposed_provenance_mut::<u8>(
                        (target + (part.start - source)) as usize,
                    );
                    // SAFETY: it lies within a run of the layout that the creator vouched for.
                    unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                }
                (pair.0.start, pair.1, rest) = (source + len, target + len, &rest[len as usize..]);
            }
        }
        Ok(())
    }
}

pub const WRONG_SIZE: &str = "the trace's data does not have the size that the call names";
