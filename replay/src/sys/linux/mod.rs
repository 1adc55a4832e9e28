//! What replay needs from the operating system. This is the version for Linux.

mod confinement;
mod system_calls;

use std::ops::Range;
use std::path::Path;

use cltape_format::api::abi::word;
use libloading::Library;
use memmap2::{MmapMut, MmapOptions};

pub use confinement::{check_confinement, run_confined};

/// The symbols that this process already has, through `LD_PRELOAD` too.
pub fn own_symbols() -> Option<Library> {
    Some(libloading::os::unix::Library::this().into())
}

/// Drivers share the player's working folder, so a relative name does for them.
pub fn second_name(_folder: &Path) -> Option<String> {
    None
}

/// Zeroed address space, far more than there is memory for.
pub struct Sparse(MmapMut);

impl Sparse {
    pub fn new(size: u64) -> Option<Self> {
        MmapOptions::new().len(size as usize).no_reserve_swap().map_anon().ok().map(Self)
    }

    /// Makes these offsets usable, and returns the address of the first.
    pub fn open(&mut self, offsets: Range<u64>) -> Option<u64> {
        Some(word(self.0.as_mut_ptr()) + offsets.start)
    }
}
