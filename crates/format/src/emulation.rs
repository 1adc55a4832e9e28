//! A device's limits, and the mark of one whose limits are emulated.

use std::slice;

use opencl_sys as cl;
use serde::{Deserialize, Serialize};

use crate::device::{DeviceInfo, Property};

/// When an allocation starts to take up a device's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Commit {
    /// Whole, when a command on the device first touches any of it.
    AtFirstUse,
    /// At creation in a context of one device, and at first use in any other.
    AtCreation,
}

/// The mark of a device whose limits are a profile's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Emulated {
    /// The name of the profile's device.
    pub profile: String,
    pub commit: Commit,
}

macro_rules! limits {
    ($($limit:ident = $query:ident,)*) => {
        /// A property of a device that can be emulated.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Limit {
            $($limit),*
        }

        impl Limit {
            pub const ALL: &[Self] = &[$(Self::$limit),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$limit => stringify!($query)),*
                }
            }

            /// Its `cl_device_info`.
            pub fn query(self) -> u32 {
                match self {
                    $(Self::$limit => cl::$query),*
                }
            }
        }
    };
}

limits! {
    GlobalMemory = CL_DEVICE_GLOBAL_MEM_SIZE,
    Allocation = CL_DEVICE_MAX_MEM_ALLOC_SIZE,
    LocalMemory = CL_DEVICE_LOCAL_MEM_SIZE,
    ConstantBuffer = CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE,
    ConstantArguments = CL_DEVICE_MAX_CONSTANT_ARGS,
    GroupSize = CL_DEVICE_MAX_WORK_GROUP_SIZE,
    ItemSizes = CL_DEVICE_MAX_WORK_ITEM_SIZES,
    AlignmentBits = CL_DEVICE_MEM_BASE_ADDR_ALIGN,
}

/// The limits that are stated. [`Limit::ItemSizes`] has a figure for each dimension.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits([Vec<u64>; Limit::ALL.len()]);

impl Limits {
    pub fn of(info: &DeviceInfo) -> Self {
        Self(std::array::from_fn(|at| match info.properties.get(Limit::ALL[at].name()) {
            Some(Property::Number(figure)) => vec![*figure],
            Some(Property::Numbers(figures)) => figures.clone(),
            Some(Property::Text(_)) | None => Vec::new(),
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Vec::is_empty)
    }

    pub fn figures(&self, limit: Limit) -> &[u64] {
        &self.0[limit as usize]
    }

    pub fn get(&self, limit: Limit) -> Option<u64> {
        self.figures(limit).first().copied()
    }

    pub fn allows(&self, limit: Limit, amount: u64) -> bool {
        self.get(limit).is_none_or(|most| amount <= most)
    }

    /// Changes each of a real device's figures that is laxer than this one's.
    pub fn tighten(&self, limit: Limit, real: &mut [u64]) {
        let stricter = if limit == Limit::AlignmentBits { u64::max } else { u64::min };
        for (real, &own) in real.iter_mut().zip(self.figures(limit)) {
            *real = stricter(*real, own);
        }
    }

    /// Tightens a device's description, and returns these limits as far as it can grant them.
    pub fn impose_on(&self, info: &mut DeviceInfo) -> Self {
        let mut granted = self.clone();
        for (&limit, figures) in Limit::ALL.iter().zip(&mut granted.0) {
            let real = match info.properties.get_mut(limit.name()) {
                Some(Property::Number(figure)) => slice::from_mut(figure),
                Some(Property::Numbers(figures)) => figures,
                _ => continue,
            };
            self.tighten(limit, real);
            figures.iter_mut().zip(real).for_each(|(figure, real)| *figure = *real);
        }
        granted
    }
}
