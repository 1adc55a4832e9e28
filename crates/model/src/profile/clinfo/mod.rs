//! The output of `clinfo`: the usual one, `--raw`, `--json`, and that of AMD's program of that name.
//!
//! A paste may begin and end anywhere, so no reader here relies on a dump's structure. Each picks
//! out the figures that it knows, in order, and [`dump::ClinfoDump`] sorts them into devices.

mod dump;
mod fields;
mod json;
mod lines;
mod lists;
mod notation;

pub use self::json::read as read_json;
pub use self::lines::read as read_lines;
