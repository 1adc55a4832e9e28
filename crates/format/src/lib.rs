//! The OpenCL API as cltape knows it, and the trace file that holds calls to it.
//!
//! `docs/contributing/trace-format.md` specifies the bytes. The shim links this crate into other people's
//! programs, so its dependencies stay few and pure Rust.

pub mod api;
mod call;
mod container;
mod data;
pub mod device;
pub mod device_limits;
pub mod dispatch;
mod encoder;
mod external;
pub mod facts;
pub mod features;
pub mod image;
pub mod includes;
pub mod layout;
pub mod limits;
pub mod mappings;
mod memcheck;
pub mod notes;
mod nt_status;
mod packing;
pub mod pending;
pub mod proof;
pub mod query;
pub mod read;
pub mod record;
mod tally;
pub mod transfer;
mod value;
pub mod write;
pub mod zero_copy;

pub use call::{Args, Call, CallId, Outcome, Return};
pub use container::{RunId, Stop, VERSION};
pub use data::{BLOCK_SIZE, Data, hex};
pub use encoder::Encoder;
pub use value::{ObjectId, Value};
