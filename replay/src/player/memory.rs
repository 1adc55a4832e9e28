//! The regions of the plan, and the copying into and out of them.

use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;

use cltape_format::api::Function;
use cltape_format::api::abi::word;
use cltape_format::layout::Layout;
use cltape_format::read::Trace;
use cltape_format::{Data, ObjectId};
use cltape_plan::{Pointer, Put, Region};
use rustc_hash::FxHashMap;

use super::Result;
use super::block::HostBlock;
use super::dispatcher::Dispatcher;
use super::log::PlayerLog;
use super::relocation::Relocation;
use crate::job::Halt;

const PAGE: u64 = 4096;

pub struct Memory<'a> {
    pub trace: &'a Trace,
    log: &'a PlayerLog,
    pub relocation: Relocation,
    regions: FxHashMap<Region, RegionBytes>,
    /// What pending commands read from, by the numbers of their calls.
    lent: FxHashMap<u64, Vec<HostBlock>>,
    /// The last destination. Programs read alike again and again, and new pages are slow.
    spare: Option<HostBlock>,
}

/// The bytes of `here` are valid as long as this exists.
struct RegionBytes {
    recorded: Layout,
    here: Layout,
    /// `None` where the memory is the driver's.
    block: Option<Arc<HostBlock>>,
}

/// Frees a `host_ptr` when the driver is done with it.
unsafe extern "system" fn free_host_pointer(_mem: usize, block: *const HostBlock) {
    // SAFETY: it is the reference that was registered with this callback, which runs once.
    drop(unsafe { Arc::from_raw(block) });
}

impl<'a> Memory<'a> {
    pub fn new(trace: &'a Trace, log: &'a PlayerLog) -> Self {
        let (relocation, regions, lent, spare) = Default::default();
        Self { trace, log, relocation, regions, lent, spare }
    }

    /// Memory that an object may work in starts a page, unless it is to keep its recorded place in one.
    pub fn reserve(&mut self, region: Region, range: Range<u64>, keeps_place: bool) -> Result {
        let (size, mut offset) = (range.end - range.start, 0);
        let block = match (region, self.spare.take_if(|spare| spare.bytes().len() as u64 == size)) {
            (Region::Source(_) | Region::Destination(_), Some(mut spare)) => {
                spare.bytes_mut().fill(0);
                spare
            }
            (Region::Source(_) | Region::Destination(_), None) => HostBlock::new(size)?,
            _ => {
                offset = if keeps_place { range.start % PAGE } else { 0 };
                HostBlock::of_pages(size.saturating_add(offset))?
            }
        };
        let layouts =
            Layout::linear(range.start, size).zip(Layout::linear(block.address() + offset, size));
        if let Some((recorded, here)) = layouts {
            self.regions
                .insert(region, RegionBytes { recorded, here, block: Some(Arc::new(block)) });
        }
        Ok(())
    }

    /// # Safety
    /// The bytes of `here` must stay valid until the region is discarded.
    pub unsafe fn adopt(&mut self, region: Region, recorded: Layout, here: Layout) {
        self.regions.insert(region, RegionBytes { recorded, here, block: None });
    }

    pub fn lend(&mut self, call: u64, blocks: Vec<HostBlock>) {
        if !blocks.is_empty() {
            self.lent.insert(call, blocks);
        }
    }

    pub fn attach(&self, region: Region, object: ObjectId, dispatcher: &Dispatcher<'_>) {
        let block = self.regions.get(&region).and_then(|it| it.block.clone());
        if let Some((block, mem)) = block.zip(dispatcher.handle(object)) {
            let words = [word(free_host_pointer as *const ()), word(Arc::into_raw(block))];
            // SAFETY: the object was just made, and the callback takes what it is given.
            unsafe { dispatcher.call(Function::clSetMemObjectDestructorCallback, mem, &words) }
                .ok();
        }
    }

    pub fn discard(&mut self, region: Region) {
        match (region, self.regions.remove(&region).and_then(|it| it.block)) {
            (Region::Source(call), _) => drop(self.lent.remove(&call)),
            (Region::Destination(_), Some(block)) => self.spare = Arc::into_inner(block),
            _ => {}
        }
    }

    /// Null where the call that was to return the region has failed.
    pub fn address(&self, Pointer { region, address }: Pointer) -> u64 {
        self.regions.get(&region).map_or(0, |RegionBytes { recorded, here, .. }| {
            here.extent().start.wrapping_add(address.wrapping_sub(recorded.extent().start))
        })
    }

    /// Where recorded bytes are here, if the region holds them all.
    pub fn locate(&self, region: Region, bytes: Layout) -> Option<Layout> {
        let RegionBytes { recorded, here, .. } = *self.regions.get(&region)?;
        let (whole, part) = (recorded.extent(), bytes.extent());
        // With other pitches, an offset into a mapped image means other pixels.
        let is_alike = here.moved_to(whole.start) == Some(recorded);
        match is_alike && whole.start <= part.start && part.end <= whole.end {
            true => bytes.moved_to(here.extent().start + (part.start - whole.start)),
            false => (bytes == recorded).then_some(here),
        }
    }

    pub fn runs(&self, region: Region, bytes: Layout) -> Option<Vec<&[u8]>> {
        let runs = self.locate(region, bytes)?.runs().map(|run| {
            let (start, len) = (with_exposed_provenance(run.start as usize), run.end - run.start);
            // SAFETY: it lies within a region, which the borrow keeps.
            unsafe { std::slice::from_raw_parts(start, len as usize) }
        });
        Some(runs.collect())
    }

    pub fn put(&mut self, put @ Put { data, region, layout, .. }: &Put) -> Result {
        let missing = || Halt::incomplete("the trace stores into memory that it does not hold");
        let mut pairs = layout.paired_with(self.locate(*region, *layout).ok_or_else(missing)?);
        let (mut from, mut to) = (0..0, 0);
        for index in 0..data.block_count() {
            let block = self.read(data, index)?;
            let mut rest = &block[..];
            while !rest.is_empty() {
                if from.is_empty() {
                    (from, to) = pairs.next().ok_or_else(missing)?;
                }
                let run = from.start..from.end.min(from.start + rest.len() as u64);
                for part in put.parts_of(run.clone()) {
                    let [start, end] = [part.start, part.end].map(|at| (at - run.start) as usize);
                    let target = with_exposed_provenance_mut::<u8>(to as usize + start);
                    let bytes = &rest[start..end];
                    // SAFETY: it lies within a run of the region.
                    unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                }
                let len = run.end - run.start;
                (from.start, to, rest) = (run.end, to + len, &rest[len as usize..]);
            }
        }
        Ok(())
    }

    pub fn load(&self, data: &Data) -> Result<HostBlock> {
        let (mut all, mut at) = (HostBlock::new(data.len())?, 0);
        for index in 0..data.block_count() {
            let block = self.read(data, index)?;
            all.bytes_mut()[at..at + block.len()].copy_from_slice(&block);
            at += block.len();
        }
        Ok(all)
    }

    fn read(&self, data: &Data, index: usize) -> Result<Vec<u8>> {
        let mut block = self.trace.read_block(data, index)?;
        self.relocate(&mut block);
        Ok(block)
    }

    pub fn relocate(&self, bytes: &mut [u8]) {
        if self.relocation.to_here(bytes) {
            self.log.adapted(
                "numbers in the data that point into shared memory were relocated as pointers",
            );
        }
    }
}
