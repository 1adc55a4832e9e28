//! Results go to stdout, and cltape's own remarks to stderr.

use std::fmt::Display;
use std::io::{self, Write};

use cltape_model::text::Printable;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// One line on stderr. It may quote a trace, so nothing in it reaches the terminal as a command.
pub fn remark(message: impl Display) {
    // With stderr gone there is nobody left to tell.
    writeln!(io::stderr(), "cltape: {}", Printable(&message.to_string())).ok();
}

/// Writes a whole result. A reader that has left is no error, so the exit status still tells.
pub fn print(result: impl Display) -> io::Result<()> {
    match write!(io::stdout(), "{result}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub fn print_json(result: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(print(serde_json::to_string_pretty(result)? + "\n")?)
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
