//! `cltape.exe` under Wine, beside the `cltape` of Linux. `make test-windows` builds the one, and
//! runs these.

mod commands;
mod endings;
#[path = "../it/support.rs"]
pub mod support;
mod two_processes;
mod ways_in;
mod wine;
