//! What a plan is made of.

use std::ops::Range;

use cltape_format::api::Function;
use cltape_format::facts::{self, Snapshot};
use cltape_format::layout::Layout;
use cltape_format::{CallId, Data, ObjectId};
use cltape_model::{Access, DeviceId, Exposed};

use crate::{Invocation, SvmAccess};

#[derive(Debug)]
pub enum Step {
    /// The process has listed these platforms, in the loader's order.
    Platforms(Vec<ObjectId>),
    /// It has got the handle of a root device.
    Device(Box<facts::Device>),
    Call(Box<Invocation>),
    /// No later step names the object.
    Forget(ObjectId),

    /// Set zeroed host memory aside, to stand for these recorded addresses in calls to a device.
    Reserve(Region, Range<u64>, Option<DeviceId>),
    /// The object works in the region, which must stay until the driver destroys the object.
    Attach(Region, ObjectId),
    /// No later step names the region, and no command uses it.
    Discard(Region),
    Put(Box<Put>),
    /// Give the device what the region holds, unless it works right there as the recorded one did.
    HandOver(Box<Exposed>, Region),

    /// The next command is the first to use an allocation that has no contents.
    FirstUse {
        /// To all of the allocation.
        access: Box<Access>,
        queue: ObjectId,
        /// Whether to fill it now, in a run that looks for unwritten bytes.
        fills: bool,
    },
    /// Compare what a read or a map has delivered. Without data there is nothing to compare with.
    CompareDelivery {
        call: CallId,
        region: Region,
        layout: Layout,
        data: Option<Data>,
    },
    /// Compare memory that the host reads without a call. Where the device may hold a copy of it,
    /// `exposed` says what to fetch.
    CompareSnapshot {
        snapshot: Box<Snapshot>,
        region: Region,
        exposed: Option<Box<Exposed>>,
    },
    /// Such memory cannot be compared here.
    SkipSnapshot,

    /// Where coarse-grained SVM stands in for fine-grained, map these bytes until the next
    /// [`Self::UnmapSvm`].
    MapSvm(SvmAccess),
    UnmapSvm,
    /// Where it stands in, the plan ends here, for this reason.
    NeedFineGrain(&'static str),

    /// Wait until all other processes have come as far as they had by now.
    TakeTurn,
    /// The process died here. The calls that follow wait for what it had pending.
    LastWait,

    /// Something is done in another way, to the same effect.
    Adapted(String),
    /// Something incidental is not done.
    LeftOut(String),
    Note(String),
    /// From here on the steps do not do what the program did, so results prove nothing.
    Depart(String),
    /// The plan ends here.
    Refuse(Refusal),
}

/// Why a trace cannot be repeated from some point on.
#[derive(Debug)]
pub struct Refusal {
    /// That of the call which is to blame.
    pub function: Option<Function>,
    pub reason: String,
}

impl Refusal {
    pub(crate) fn of(function: Function, reason: impl Into<String>) -> Self {
        Self { function: Some(function), reason: reason.into() }
    }

    /// A sentence, given what cannot be done: "replayed" or "exported".
    pub fn tell(&self, done: &str) -> String {
        match self.function {
            Some(function) => format!("{function} cannot be {done}: {}", self.reason),
            None => self.reason.clone(),
        }
    }
}

/// Memory that stands for a part of the recorded process's. The numbers are those of calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Region {
    /// What a map, an allocation or a query for a buffer's address returns.
    Result(u64),
    /// What only this call reads from.
    Source(u64),
    /// What only this call writes to.
    Destination(u64),
    /// What only the object of this call works in.
    HostPointer(u64),
    /// What several commands or objects share, from this address on.
    Arena(u64),
}

/// A recorded address, which may lie outside its region where a call adds an origin to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    pub region: Region,
    pub address: u64,
}

/// Copy recorded bytes into a region.
#[derive(Debug)]
pub struct Put {
    pub data: Data,
    pub region: Region,
    /// In recorded addresses, and as large as the data.
    pub layout: Layout,
    /// Where pending reads are to fill some of those, the others.
    pub only: Option<Vec<Range<u64>>>,
}

impl Put {
    /// The parts of a run of its layout that are to be written.
    pub fn parts_of(&self, run: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let open = self.only.as_deref().unwrap_or(std::slice::from_ref(&(0..u64::MAX)));
        let open = &open[open.partition_point(|part| part.end <= run.start)..];
        let met = open.iter().take_while(move |part| part.start < run.end);
        met.map(move |part| part.start.max(run.start)..part.end.min(run.end))
    }
}
