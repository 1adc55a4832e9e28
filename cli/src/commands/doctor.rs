//! `cltape doctor`

use anyhow::ensure;
use cltape_model::privacy::Privacy;

use crate::{doctor, output};

/// Test what works here, and say how to fix the rest
///
/// It looks at the OpenCL loaders, the drivers, the ways into a program, the sandbox,
/// libclang and NVML. The exit status is 0 where recording works.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape doctor")]
pub struct Args {}

pub fn run() -> anyhow::Result<()> {
    // People are asked to send what this prints.
    let privacy = Privacy::of([]);
    let print = |section: &doctor::Section| output::print(privacy.hide(&section.text));
    print(&doctor::loaders())?;
    print(&doctor::drivers())?;
    let ways_in = doctor::ways_in();
    print(&ways_in)?;
    print(&doctor::sandbox())?;
    print(&doctor::libraries(&super::compiler()?))?;
    ensure!(ways_in.has_any_working, "recording does not work here");
    Ok(())
}
