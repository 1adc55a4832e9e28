//! `cltape size-kernels`, the child in which `analyze` runs libclang.

use std::process::ExitCode;
use std::{env, io};

use anyhow::Context;
use cltape_source::Compiler;

/// libclang, behind this very program.
pub fn compiler() -> anyhow::Result<Compiler> {
    let program = env::current_exe().context("cannot find cltape's own file")?;
    Ok(Compiler::new(vec![program.into(), "size-kernels".into()]))
}

pub fn run() -> anyhow::Result<ExitCode> {
    cltape_source::serve_footprints(io::stdin().lock(), io::stdout().lock())?;
    Ok(ExitCode::SUCCESS)
}
