//! Shared allocations have other addresses here, and data can hold pointers to them.
//!
//! Nothing says which bytes are pointers. Any aligned word that points into an allocation is taken
//! for one, on its way to the device and on its way back, so a number that only looks like one
//! comes back as it was.

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::RangeMap;

#[derive(Default)]
pub struct Relocation {
    /// The live allocations by recorded address: the end there, and the start here.
    live: BTreeMap<u64, (u64, u64)>,
    /// What to add to an address, for each direction. They keep freed allocations, to which data
    /// may still point.
    to_here: RangeMap<u64, u64>,
    to_recorded: RangeMap<u64, u64>,
}

impl Relocation {
    pub fn is_empty(&self) -> bool {
        self.to_here.is_empty()
    }

    pub fn add(&mut self, recorded: u64, here: u64, size: u64) {
        if let (Some(end), Some(end_here), 1..) =
            (recorded.checked_add(size), here.checked_add(size), size)
        {
            self.live.insert(recorded, (end, here));
            self.to_here.insert(recorded..end, here.wrapping_sub(recorded));
            self.to_recorded.insert(here..end_here, recorded.wrapping_sub(here));
        }
    }

    /// Returns the recorded range of the allocation that starts there.
    pub fn remove(&mut self, recorded: u64) -> Option<Range<u64>> {
        self.live.remove(&recorded).map(|(end, _)| recorded..end)
    }

    pub fn starts_at(&self, recorded: u64) -> bool {
        self.live.contains_key(&recorded)
    }

    /// Where a range starts here, if it lies in one live allocation.
    pub fn locate(&self, range: &Range<u64>) -> Option<u64> {
        let (start, (end, here)) = self.live.range(..=range.start).next_back()?;
        (range.end <= *end).then(|| here + (range.start - start))
    }

    /// The same for a pointer, which may point just past its allocation.
    pub fn translate(&self, address: u64) -> Option<u64> {
        self.locate(&(address..address))
    }

    /// Returns whether any pointer was found.
    pub fn to_here(&self, bytes: &mut [u8]) -> bool {
        shift(&self.to_here, bytes)
    }

    pub fn to_recorded(&self, bytes: &mut [u8]) -> bool {
        shift(&self.to_recorded, bytes)
    }
}

fn shift(distances: &RangeMap<u64, u64>, bytes: &mut [u8]) -> bool {
    let Some(((first, _), (last, _))) =
        distances.first_range_value().zip(distances.last_range_value())
    else {
        return false;
    };
    let mut found = false;
    for word in bytes.as_chunks_mut().0 {
        let address = u64::from_ne_bytes(*word);
        if (first.start..=last.end).contains(&address)
            && let Some(distance) =
                distances.get(&address).or(distances.get(&address.wrapping_sub(1)))
        {
            *word = address.wrapping_add(*distance).to_ne_bytes();
            found = true;
        }
    }
    found
}
