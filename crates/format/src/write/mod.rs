//! Writing a trace: many threads of many processes, into one mapped file, without a common lock.
//!
//! A record is in the kernel's page cache when its writer returns, so it outlives the process.

mod admission;
mod blocks;
mod carrying;
mod checksum;
mod chunks;
mod clock;
mod file;
mod lane;
mod notes;
mod polls;
mod rewriter;
mod ring;
mod room;

pub use admission::{AdmissionError, Opener, Rank, remove_unused};
pub use blocks::Blocks;
pub use file::TraceFile;
pub use lane::Lane;
pub use notes::Notes;
pub use polls::{Answer, Question};
pub use rewriter::Rewriter;
pub use ring::{Ring, RingRoom};
