//! Zeroed memory that stays in place, for a driver to use.

use std::ptr::NonNull;

use cltape_format::api::abi::word;
use memmap2::{MmapOptions, MmapRaw};

use super::Result;
use crate::job::Halt;

pub struct HostBlock {
    start: NonNull<u8>,
    len: usize,
    _owner: Owner,
}

#[expect(dead_code, reason = "it is kept to be dropped")]
enum Owner {
    Heap(Vec<u128>),
    /// Aligned to a page, and costing nothing until it is touched.
    Pages(MmapRaw),
}

// SAFETY: it owns the memory that it points to.
unsafe impl Send for HostBlock {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for HostBlock {}

impl HostBlock {
    pub fn new(size: u64) -> Result<Self> {
        const SMALL: u64 = 256 << 10;
        if size <= SMALL { Ok(Self::on_heap(size as usize)) } else { Self::of_pages(size) }
    }

    pub fn on_heap(len: usize) -> Self {
        let mut words = vec![0; len.div_ceil(size_of::<u128>())];
        Self { start: NonNull::from(&mut words[..]).cast(), len, _owner: Owner::Heap(words) }
    }

    /// The size is the trace's, so the system's refusal must not end the player.
    pub fn of_pages(size: u64) -> Result<Self> {
        let pages = MmapOptions::new().len(size.max(1) as usize).no_reserve_swap().map_anon();
        let mut pages = pages.map_err(|error| {
            Halt::incomplete(format!("{size} bytes of host memory are not to be had: {error}"))
        })?;
        let start = NonNull::from(&mut pages[..]).cast();
        Ok(Self { start, len: size as usize, _owner: Owner::Pages(pages.into()) })
    }

    pub fn address(&self) -> u64 {
        word(self.start.as_ptr())
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the owner has so many bytes.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the owner has so many bytes.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}
