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

impl Format {
    pub fn print(self, text: impl Display, data: &impl serde::Serialize) -> anyhow::Result<()> {
        let printed = if self == Self::Json { print(json(data)?) } else { print(text) };
        Ok(printed?)
    }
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

pub fn json(result: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(harmless(serde_json::to_string_pretty(result)?) + "\n")
}

/// The same JSON, with escapes also for the characters that JSON allows and terminals obey.
pub fn harmless(json: String) -> String {
    let is_plain = |c: char| c <= '~' || Printable(&c.to_string()).to_string().starts_with(c);
    if json.chars().all(is_plain) {
        return json;
    }
    let escape = |c: char| if is_plain(c) { c.into() } else { format!("\\u{:04x}", u32::from(c)) };
    json.chars().map(escape).collect()
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(cltape_system::is_closed_pipe)
}
