//! `cltape doctor`

use std::process::ExitCode;

use anyhow::ensure;

use super::footprints;
use crate::{doctor, output};

/// Test what works on this machine, and say how to mend the rest
///
/// It looks at the OpenCL loaders, the drivers, the ways into a program, the sandbox,
/// libclang and NVML. The exit status is 0 where recording works.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape doctor")]
pub struct Args {}

pub fn run() -> anyhow::Result<ExitCode> {
    output::print(doctor::loaders())?;
    output::print(doctor::drivers())?;
    let ways_in = doctor::ways_in();
    output::print(&ways_in)?;
    output::print(doctor::sandbox())?;
    output::print(doctor::libraries(&footprints::compiler()?))?;
    ensure!(ways_in.has_any_working(), "recording does not work here");
    Ok(ExitCode::SUCCESS)
}
