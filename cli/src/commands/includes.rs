//! `cltape list-includes`, which the shim runs before a build.

use std::io;
use std::process::ExitCode;

pub fn run() -> anyhow::Result<ExitCode> {
    cltape_source::serve_includes(io::stdin().lock(), io::stdout().lock())?;
    Ok(ExitCode::SUCCESS)
}
