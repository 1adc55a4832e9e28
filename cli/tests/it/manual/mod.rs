//! The README and `docs/`: their links lead somewhere, and their examples work.

mod examples;
mod links;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, TextMergeStream};

use crate::support::repository;

/// The pages of `docs/`, the changelog, and the README of the repository and of each of its folders.
fn pages() -> Vec<PathBuf> {
    let within = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let readmes = within(repository()).chain([repository().into()]).map(|at| at.join("README.md"));
    let parts =
        ["guides", "reference", "contributing"].map(|it| repository().join("docs").join(it));
    let files = parts.iter().flat_map(|part| within(part)).chain(readmes);
    let files = files.chain([repository().join("CHANGELOG.md")]).filter(|file| file.exists());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect()
}

fn parse(page: &Path) -> Vec<Event<'static>> {
    let text = fs::read_to_string(page).unwrap();
    let events = TextMergeStream::new(Parser::new_ext(&text, Options::ENABLE_TABLES));
    events.map(Event::into_static).collect()
}
