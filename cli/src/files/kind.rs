//! The kinds of file that cltape writes, and how each is known again by its contents.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use cltape_format::read::{HeaderError, OpenError, Overview};
use cltape_inspect::show::SOFTWARE;
use derive_more::Display;
use serde_json::Value;

/// No report or profile is longer.
const LONGEST_TEXT: u64 = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub enum FileKind {
    #[display("a cltape trace")]
    Trace,
    /// Of `analyze`, in any format.
    #[display("a cltape report")]
    Report,
    #[display("a profile from `cltape probe`")]
    Profile,
    /// Of `--save-outputs`.
    #[display("a NumPy array")]
    ReadBack,
    /// Of `show`.
    #[display("a NumPy array")]
    Array,
    #[display("a picture from `cltape show`")]
    Picture,
    #[display("a manual page of cltape")]
    ManualPage,
}

impl FileKind {
    /// Whether the regular file at `path` is of this kind.
    pub(super) fn is_of(self, path: &Path) -> io::Result<bool> {
        let start = |len| {
            let mut bytes = Vec::new();
            File::open(path)?.take(len).read_to_end(&mut bytes).map(|_| bytes)
        };
        let text = || start(LONGEST_TEXT).map(|bytes| String::from_utf8(bytes).unwrap_or_default());
        Ok(match self {
            Self::Trace => match Overview::of(path) {
                Err(OpenError::Io(error)) => return Err(error),
                found => !matches!(found, Err(OpenError::Header(HeaderError::Foreign))),
            },
            Self::Report => is_report(&text()?),
            Self::Profile => json(&text()?)["devices"][0]["probed"].is_object(),
            Self::ReadBack | Self::Array => start(6)? == b"\x93NUMPY",
            Self::Picture => {
                let (start, mark) = (start(128)?, format!("tEXt{}\0{}", SOFTWARE.0, SOFTWARE.1));
                start.starts_with(b"\x89PNG") && String::from_utf8_lossy(&start).contains(&mark)
            }
            Self::ManualPage => text()?.lines().take(3).any(|line| line.starts_with(".TH CLTAPE")),
        })
    }

    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::Trace | Self::Profile | Self::Array | Self::Picture => "give -o another name",
            Self::Report => "give --report another name",
            Self::ReadBack | Self::ManualPage => "name another folder",
        }
    }
}

fn is_report(text: &str) -> bool {
    let json = json(text);
    let is_html = text.starts_with("<!DOCTYPE html>") && text.contains("<footer>Written by cltape");
    is_html
        || json["findings"].is_array() && json["not_checked"].is_array()
        || json["runs"][0]["tool"]["driver"]["name"] == "cltape"
        || is_text_report(text)
}

/// It must begin and end as a report does, which somebody's notes around a quoted one do not.
fn is_text_report(text: &str) -> bool {
    const OPENINGS: [&str; 5] = ["error[", "warning[", "note[", " asked for", "not checked"];
    let paragraphs = text.trim_end().rsplit("\n\n");
    let mut last_lines = paragraphs.filter_map(|paragraph| paragraph.lines().last());
    // With `--profile all`, a table follows the summary.
    let summary = last_lines.find(|line| !line.starts_with("the run fits "));
    let first = text.lines().next().unwrap_or_default();
    summary.is_some_and(is_summary)
        && (is_summary(first) || OPENINGS.iter().any(|opening| first.starts_with(opening)))
}

/// Such as `1 error in 52 calls of 2 processes`.
fn is_summary(line: &str) -> bool {
    let words: Vec<_> = line.split(' ').collect();
    let is_count = |word: &str| word.starts_with(|first: char| first.is_ascii_digit());
    (words[0] == "no" || is_count(words[0]))
        && words.windows(6).any(|words| {
            matches!(words, ["in", calls, "call" | "calls", "of", processes, noun]
                if is_count(calls) && is_count(processes) && noun.starts_with("process"))
        })
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}
