//! The files that go into the trace, and the directives that lead to them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use cltape_format::includes::{Directive, IncludedFile, Includes};
use indexmap::IndexSet;
use serde_bytes::ByteBuf;

/// A directive's bytes, in a file of the bundle or with `None` in the program's own source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DirectiveSite {
    within: Option<u32>,
    start: u32,
    end: u32,
}

impl DirectiveSite {
    /// Where all `-include` options stand.
    pub const FORCED: Self = Self { within: None, start: 0, end: 0 };

    pub fn new(within: Option<u32>, span: &Range<usize>) -> Self {
        Self { within, start: span.start as u32, end: span.end as u32 }
    }

    fn leading_to(self, file: u32) -> Directive {
        Directive { within: self.within, start: self.start, end: self.end, file }
    }
}

#[derive(Default)]
pub(super) struct Bundle {
    includes: Includes<ByteBuf>,
    /// What identifies each file, so that `#pragma once` still holds under two spellings.
    real_paths: IndexSet<PathBuf>,
    /// The file that each directive has led to.
    followed: BTreeMap<DirectiveSite, u32>,
    /// The real path that each directive in a branch not taken would have led to.
    skipped: BTreeMap<DirectiveSite, Option<PathBuf>>,
}

impl Bundle {
    /// Returns the file's index.
    pub fn add_file(&mut self, real_path: PathBuf, label: &str, text: &[u8]) -> u32 {
        let (index, is_new) = self.real_paths.insert_full(real_path);
        if is_new {
            let file = IncludedFile { path: label.to_owned(), contents: text.to_vec().into() };
            self.includes.files.push(file);
        }
        index as u32
    }

    /// Fails with the label of the other file that the directive has led to before.
    pub fn add_directive(&mut self, site: DirectiveSite, file: u32) -> Result<(), String> {
        let first = *self.followed.entry(site).or_insert(file);
        if first != file && site != DirectiveSite::FORCED {
            return Err(self.includes.files[first as usize].path.clone());
        }
        if !self.includes.directives.contains(&site.leading_to(file)) {
            self.includes.directives.push(site.leading_to(file));
        }
        Ok(())
    }

    /// Another device may take the branch. It gets the file if some other directive has read that.
    pub fn add_skipped(&mut self, site: DirectiveSite, path: Option<PathBuf>) {
        self.skipped.entry(site).or_insert_with(|| path?.canonicalize().ok());
    }

    pub fn add_gap(&mut self, gap: String) {
        if !self.includes.gaps.contains(&gap) {
            self.includes.gaps.push(gap);
        }
    }

    pub fn finish(mut self) -> Includes<ByteBuf> {
        for (site, real_path) in std::mem::take(&mut self.skipped) {
            if let Some(file) = real_path.and_then(|path| self.real_paths.get_index_of(&path)) {
                self.add_directive(site, file as u32).ok();
            }
        }
        self.includes
    }
}
