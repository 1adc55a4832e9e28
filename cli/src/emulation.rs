//! The option `--emulate`.

use std::path::{Path, PathBuf};

use cltape_record::EmulatedRun;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Emulate {
    /// Report and enforce another device's limits and features: a built-in profile, or the output of `clinfo`,
    /// `cltape devices --format json` or `cltape probe`; PROFILE#NAME picks one of several devices
    #[arg(long, value_name = "PROFILE")]
    emulate: Option<PathBuf>,
}

impl Emulate {
    pub fn profile(&self) -> Option<&Path> {
        self.emulate.as_deref()
    }

    /// `None` without the option.
    pub fn prepare(&self) -> anyhow::Result<Option<EmulatedRun>> {
        self.profile().map(|profile| EmulatedRun::new(crate::RECORDER, profile)).transpose()
    }
}
