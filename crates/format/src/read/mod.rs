//! Reading a trace, which may be a stranger's, cut short, or still being written.

mod blocks;
mod call_pool;
mod events;
mod flaw;
mod lane;
mod losses;
mod notes;
mod overview;
mod pack;
mod ring;
mod tallies;
mod trace;

pub use blocks::MissingData;
pub use events::{Event, EventKind, Events};
pub use flaw::Flaw;
pub use overview::Overview;
pub use trace::{OpenError, Trace};

pub use crate::container::HeaderError;
