//! The files found so far, and the search for one more.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use cltape_format::includes::{Directive, IncludedFile, Includes};
use serde_bytes::ByteBuf;

use crate::SOURCE_LABEL;
use crate::directive::{self, HeaderName, Keyword, Lookup, Operand};
use crate::options::{BuildOption, Kind};

/// Far above any real header. It keeps a stray name in a dead branch from swelling the trace.
const LARGEST_FILE_MIB: u64 = 256;

/// A lookup, and the index of the file that holds it; `None` for the program's own source.
#[derive(Clone)]
pub(super) struct Site {
    within: Option<u32>,
    pub lookup: Lookup,
}

struct File {
    /// The path as it was found, which is where the file's quoted includes start.
    path: PathBuf,
    /// What identifies the file, so that `#pragma once` still holds under two spellings.
    real_path: PathBuf,
    text: Vec<u8>,
}

pub(super) struct Bundle<'a> {
    source: &'a [u8],
    named_headers: &'a [String],
    search_path: Vec<PathBuf>,
    files: Vec<File>,
    unvisited: VecDeque<Site>,
    directives: Vec<Directive>,
    gaps: Vec<String>,
}

/// The working folder, which drivers search unasked, and then each `-I`.
pub(super) fn search_path<'a>(options: &'a [BuildOption]) -> impl Iterator<Item = &'a str> {
    let folders = options.iter().filter_map(|option| match &option.kind {
        Kind::IncludePath(folder) if !folder.is_empty() => Some(folder.as_str()),
        _ => None,
    });
    ["."].into_iter().chain(folders)
}

pub(super) fn forced_includes<'a>(options: &'a [BuildOption]) -> impl Iterator<Item = &'a str> {
    options.iter().filter_map(|option| match &option.kind {
        Kind::ForcedInclude(name) => Some(name.as_str()),
        _ => None,
    })
}

impl<'a> Bundle<'a> {
    pub fn new(source: &'a [u8], options: &[BuildOption], named_headers: &'a [String]) -> Self {
        let mut bundle = Self {
            source,
            named_headers,
            search_path: search_path(options).map(PathBuf::from).collect(),
            files: Vec::new(),
            unvisited: sites(None, source).collect(),
            directives: Vec::new(),
            gaps: Vec::new(),
        };
        for name in forced_includes(options).map(HeaderName::quoted) {
            let operand = Operand::Literal(name.clone());
            let lookup = Lookup { span: 0..0, keyword: Keyword::Include, operand };
            let site = Site { within: None, lookup };
            if bundle.is_named(&name) || !bundle.follow(&site, &name) {
                bundle.gaps.push(format!("the file of `-include {}` was not found", name.text));
            }
        }
        bundle
    }

    /// Follows every literal name as far as it leads, and returns the sites that remain open.
    pub fn follow_literals(&mut self) -> Vec<Site> {
        let mut open = Vec::new();
        while let Some(site) = self.unvisited.pop_front() {
            let found = match &site.lookup.operand {
                Operand::Literal(name) => self.follow(&site, name),
                Operand::Computed(_) => false,
            };
            if !found && site.lookup.keyword != Keyword::HasInclude {
                open.push(site);
            }
        }
        open
    }

    /// Adds the file that `name` means at `site`, and says whether there is one.
    pub fn follow(&mut self, site: &Site, name: &HeaderName) -> bool {
        if self.is_named(name) {
            return true;
        }
        let Some(path) = self.search(site, name) else { return false };
        let (Lookup { span, keyword, .. }, name) = (&site.lookup, &name.text);
        match keyword {
            Keyword::Include | Keyword::IncludeNext => match self.add_file(path) {
                Ok(file) => {
                    let (start, end) = (span.start as u32, span.end as u32);
                    self.directives.push(Directive { within: site.within, start, end, file });
                }
                Err(error) => self.add_gap(site, &format!("{name} could not be read: {error}")),
            },
            Keyword::Import => self.add_gap(site, &format!("#import of {name} is not recorded")),
            Keyword::HasInclude => {
                self.add_gap(site, &format!("__has_include found {name}, but will not elsewhere"));
            }
        }
        true
    }

    pub fn add_gap(&mut self, site: &Site, reason: &str) {
        let (label, text) = match self.holder(site) {
            Some(file) => (file.label(), file.text.as_slice()),
            None => (SOURCE_LABEL.to_owned(), self.source),
        };
        let line = directive::line_number(text, site.lookup.span.start);
        self.gaps.push(format!("{label}:{line}: {reason}"));
    }

    /// The real path of the file that holds `site`; `None` for the program's own source.
    pub fn real_path(&self, site: &Site) -> Option<&Path> {
        self.holder(site).map(|file| file.real_path.as_path())
    }

    pub fn finish(self) -> Includes<ByteBuf> {
        let files = self.files.into_iter();
        let files =
            files.map(|file| IncludedFile { path: file.label(), contents: file.text.into() });
        Includes { files: files.collect(), directives: self.directives, gaps: self.gaps }
    }

    /// The specification has named headers searched before any folder.
    fn is_named(&self, name: &HeaderName) -> bool {
        self.named_headers.iter().any(|supplied| name.matches(supplied))
    }

    fn holder(&self, site: &Site) -> Option<&File> {
        site.within.map(|index| &self.files[index as usize])
    }

    fn search(&self, site: &Site, name: &HeaderName) -> Option<PathBuf> {
        let own_folder = self.holder(site).and_then(|file| file.path.parent());
        let mut folders: Vec<&Path> = self.search_path.iter().map(PathBuf::as_path).collect();
        if site.lookup.keyword == Keyword::IncludeNext {
            let own = folders.iter().rposition(|&folder| {
                folder.join(&name.text).canonicalize().ok().as_deref() == self.real_path(site)
            });
            folders.drain(..own.filter(|_| own_folder.is_some()).map_or(0, |index| index + 1));
        } else if !name.angled {
            folders.splice(..0, own_folder);
        }
        // An absolute name replaces the folder that it is joined to.
        folders.iter().map(|folder| folder.join(&name.text)).find(|path| path.is_file())
    }

    fn add_file(&mut self, path: PathBuf) -> io::Result<u32> {
        let real_path = path.canonicalize()?;
        if let Some(known) = self.files.iter().position(|file| file.real_path == real_path) {
            return Ok(known as u32);
        }
        if path.metadata()?.len() > LARGEST_FILE_MIB << 20 {
            return Err(io::Error::other(format!("it is larger than {LARGEST_FILE_MIB} MiB")));
        }
        let index = self.files.len() as u32;
        let text = fs::read(&path)?;
        self.unvisited.extend(sites(Some(index), &text));
        self.files.push(File { path, real_path, text });
        Ok(index)
    }
}

impl File {
    fn label(&self) -> String {
        self.path.strip_prefix(".").unwrap_or(&self.path).display().to_string()
    }
}

fn sites(within: Option<u32>, text: &[u8]) -> impl Iterator<Item = Site> + use<> {
    directive::scan(text).into_iter().map(move |lookup| Site { within, lookup })
}
