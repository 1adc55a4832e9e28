//! `cltape list-includes`, which the shim runs before a build.

use std::io;
use std::process::ExitCode;

/// List the files that the OpenCL C source on stdin includes
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The build options
    options: String,
    /// The names of the headers that the program supplies itself
    named_headers: Vec<String>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (source, answer) = (io::stdin().lock(), io::stdout().lock());
    cltape_source::serve_includes(source, answer, &args.options, &args.named_headers)?;
    Ok(ExitCode::SUCCESS)
}
