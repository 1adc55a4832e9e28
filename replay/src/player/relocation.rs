//! Shared allocations have other addresses here, and data can hold pointers to them.
//!
//! Nothing says which bytes are pointers. Any aligned word that points into an allocation is taken
//! for one, on its way to the device and on its way back, so a number that only looks like one
//! comes back as it was.

use std::ops::Range;

use rangemap::RangeMap;

#[derive(Default)]
pub struct Relocation {
    /// What to add to an address, for each direction. They keep freed allocations, to which data
    /// may still point.
    to_here: RangeMap<u64, u64>,
    to_recorded: RangeMap<u64, u64>,
}

impl Relocation {
    pub fn is_empty(&self) -> bool {
        self.to_here.is_empty()
    }

    pub fn add(&mut self, recorded: Range<u64>, here: Range<u64>) {
        let distance = here.start.wrapping_sub(recorded.start);
        self.to_here.insert(recorded, distance);
        self.to_recorded.insert(here, distance.wrapping_neg());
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
