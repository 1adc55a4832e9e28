//! `cltape signal-sentinel`, which `record` runs beside the program.

use std::process::ExitCode;

use crate::sys::sentinel;

pub fn run() -> anyhow::Result<ExitCode> {
    sentinel::serve()?;
    Ok(ExitCode::SUCCESS)
}
