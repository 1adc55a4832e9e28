//! A device's limits, and what they refuse. Emulation, the analyzer's rules and replay all ask here.
//!
//! The specification makes each figure the most that is allowed, so a request at a limit passes.

use std::slice;

use opencl_sys as cl;
use serde::{Deserialize, Serialize};

use crate::Value;
use crate::device::{DeviceInfo, Property};

/// The most bytes of its own that a driver was seen to add to a kernel's local memory. NVIDIA's
/// driver 580 adds 1 to 16, and holds them against the limit only where there are `local` arguments.
const DRIVER_SHARE: u64 = 16;

macro_rules! limits {
    ($($limit:ident = $query:ident,)*) => {
        /// A property of a device that limits what a program may ask.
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

/// How a request breaks a limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exceeded {
    pub limit: Limit,
    /// The dimension, for [`Limit::ItemSizes`].
    pub axis: Option<usize>,
    pub amount: u64,
    /// For an alignment, in bytes.
    pub allowed: u64,
}

impl Exceeded {
    /// The error that the specification gives for it.
    pub fn status(self) -> i32 {
        match self.limit {
            Limit::GlobalMemory => cl::CL_MEM_OBJECT_ALLOCATION_FAILURE,
            Limit::Allocation => cl::CL_INVALID_BUFFER_SIZE,
            Limit::LocalMemory | Limit::ConstantBuffer | Limit::ConstantArguments => {
                cl::CL_OUT_OF_RESOURCES
            }
            Limit::GroupSize => cl::CL_INVALID_WORK_GROUP_SIZE,
            Limit::ItemSizes => cl::CL_INVALID_WORK_ITEM_SIZE,
            Limit::AlignmentBits => cl::CL_MISALIGNED_SUB_BUFFER_OFFSET,
        }
    }
}

/// The sides of a launch's work-group: its local size, or else what the kernel requires.
pub fn group_of<'a>(
    local_size: &'a Value,
    required: Option<&'a [u64]>,
) -> impl Iterator<Item = u64> + Clone {
    let implied = if local_size.list().is_empty() { required.unwrap_or_default() } else { &[] };
    local_size.list().iter().map(Value::int).chain(implied.iter().copied())
}

/// Whether a `clSetKernelArg` with a null value asks for local memory. Without the parameter's
/// address space, the size of a handle may mean a null buffer.
pub fn asks_for_local_memory(address_space: Option<u32>, size: u64) -> bool {
    address_space
        .map_or(size != size_of::<cl::cl_mem>() as u64, |it| it == cl::CL_KERNEL_ARG_ADDRESS_LOCAL)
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

    /// For a limit that is one largest amount.
    pub fn check(&self, limit: Limit, amount: u64) -> Result<(), Exceeded> {
        match self.get(limit) {
            Some(allowed) if amount > allowed => {
                Err(Exceeded { limit, axis: None, amount, allowed })
            }
            _ => Ok(()),
        }
    }

    /// Of a sub-buffer's origin, in bytes.
    pub fn alignment(&self) -> u64 {
        (self.get(Limit::AlignmentBits).unwrap_or(0) / 8).max(1)
    }

    pub fn check_origin(&self, origin: u64) -> Result<(), Exceeded> {
        let (limit, allowed) = (Limit::AlignmentBits, self.alignment());
        let misaligned = Exceeded { limit, axis: None, amount: origin, allowed };
        if origin.is_multiple_of(allowed) { Ok(()) } else { Err(misaligned) }
    }

    pub fn check_group(&self, sides: impl Iterator<Item = u64> + Clone) -> Result<(), Exceeded> {
        self.check(Limit::GroupSize, sides.clone().fold(1, u64::saturating_mul))?;
        let limit = Limit::ItemSizes;
        for (axis, (amount, &allowed)) in sides.zip(self.figures(limit)).enumerate() {
            if amount > allowed {
                return Err(Exceeded { limit, axis: Some(axis), amount, allowed });
            }
        }
        Ok(())
    }

    /// These limits for a kernel with `reqd_work_group_size`, on a driver whose stated group size is
    /// only a default, which that attribute raises as far as `most`. Such a driver shows its real
    /// maximum in the item sizes.
    pub fn with_groups_up_to(&self, most: Option<u64>) -> Self {
        let (mut raised, real) = (self.clone(), most.min(self.get(Limit::ItemSizes)));
        for size in &mut raised.0[Limit::GroupSize as usize] {
            *size = real.unwrap_or(0).max(*size);
        }
        raised
    }

    /// The specification counts the kernel's variables, what the driver needs, and the `local`
    /// arguments. `own` is the driver's figure for the first two.
    pub fn check_local_memory(
        &self,
        own: u64,
        arguments: impl Iterator<Item = u64>,
    ) -> Result<(), Exceeded> {
        let passed = arguments.reduce(u64::saturating_add);
        match self.check(Limit::LocalMemory, own.saturating_add(passed.unwrap_or(0))) {
            Err(over) if passed.is_none() && over.amount - over.allowed <= DRIVER_SHARE => Ok(()),
            verdict => verdict,
        }
    }

    /// Takes the size of the buffer in each `constant` argument.
    pub fn check_constants(&self, sizes: impl Iterator<Item = u64>) -> Result<(), Exceeded> {
        let (count, largest) =
            sizes.fold((0, 0), |(count, most), size| (count + 1, size.max(most)));
        self.check(Limit::ConstantBuffer, largest)?;
        self.check(Limit::ConstantArguments, count)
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
