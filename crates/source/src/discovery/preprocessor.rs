//! One compiler's way through a source and the files that it includes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use cltape_format::device::DeviceInfo;
use cltape_format::includes::IncludeRequest;

use super::bundle::{Bundle, DirectiveSite};
use super::condition;
use super::driver::{DriverDialect, OWN_HEADERS};
use super::macros::Macros;
use crate::SOURCE_LABEL;
use crate::directive::{self, HeaderName, LexedDirective, Token};
use crate::options::{self, Kind};

/// Far above any real header.
const LARGEST_FILE_MIB: u64 = 256;
/// Clang's limit on files within files.
const DEEPEST: usize = 200;

/// A source or a header.
struct SourceText {
    label: String,
    /// Where its quoted includes are looked for first.
    folder: PathBuf,
    /// `None` for what the program has handed over itself.
    real_path: Option<PathBuf>,
    bytes: Vec<u8>,
    directives: Vec<LexedDirective>,
}

impl SourceText {
    fn given(label: &str, bytes: &[u8]) -> Rc<Self> {
        Self::new(Path::new(label), None, bytes.to_vec())
    }

    fn new(path: &Path, real_path: Option<PathBuf>, bytes: Vec<u8>) -> Rc<Self> {
        let label = path.strip_prefix(".").unwrap_or(path).display().to_string();
        let (folder, directives) = (path.with_file_name(""), directive::scan(&bytes));
        Rc::new(Self { label, folder, real_path, bytes, directives })
    }
}

/// A text that is being read.
struct OpenFile {
    text: Rc<SourceText>,
    /// What [`DirectiveSite::new`] takes. `None` in and below a named header, where a trace can hold no
    /// directive.
    within: Option<Option<u32>>,
    depth: usize,
}

/// The state of an open `#if`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Branch {
    Taken,
    /// None has been taken yet.
    Awaited,
    Over,
}

pub(super) struct Preprocessor<'a> {
    bundle: &'a mut Bundle,
    macros: Macros,
    search_path: Vec<PathBuf>,
    named_headers: Vec<Rc<SourceText>>,
    /// By the paths under which they were found.
    files: HashMap<PathBuf, Rc<SourceText>>,
    /// The real paths, or else the labels, of those with `#pragma once`.
    read_once: HashSet<PathBuf>,
    is_too_deep: bool,
}

impl<'a> Preprocessor<'a> {
    /// Adds to the bundle what the compiler of this device reads.
    pub fn run(request: &IncludeRequest, device: &DeviceInfo, bundle: &'a mut Bundle) {
        let driver = DriverDialect::of(device);
        let options = driver.complete_options(&request.options, &request.environment);
        let options = options::split(&options);
        let named = request.named_headers.iter().map(|(name, text)| SourceText::given(name, text));
        let (macros, files, read_once, is_too_deep) = Default::default();
        let (search_path, named_headers) = (driver.search_path(&options), named.collect());
        let mut this =
            Self { bundle, macros, search_path, named_headers, files, read_once, is_too_deep };

        let prelude = SourceText::given("", driver.prelude(device, &options).as_bytes());
        this.read(&OpenFile { text: prelude, within: None, depth: 0 });
        let text = SourceText::given(SOURCE_LABEL, &request.source);
        let source = OpenFile { text, within: Some(None), depth: 0 };
        for option in &options {
            let Kind::ForcedInclude(name) = &option.kind else { continue };
            let name = HeaderName::quoted(name);
            if let Err(reason) = this.include(&source, Some(DirectiveSite::FORCED), &name, false) {
                this.bundle.add_gap(format!("-include: {reason}"));
            }
        }
        this.read(&source);
    }

    fn read(&mut self, visit: &OpenFile) {
        let mut open = Vec::new();
        for directive in &visit.text.directives {
            let is_active = open.last().is_none_or(|&branch| branch == Branch::Taken);
            let LexedDirective { name, operand, .. } = directive;
            let subject = operand.first().map_or("", |token| &token.text);
            match name.as_str() {
                "if" | "ifdef" | "ifndef" if is_active => open.push(self.choose(visit, directive)),
                "if" | "ifdef" | "ifndef" => open.push(Branch::Over),
                "elif" | "elifdef" | "elifndef" | "else" => match open.pop() {
                    Some(Branch::Awaited) => open.push(self.choose(visit, directive)),
                    other => open.extend(other.map(|_| Branch::Over)),
                },
                "endif" => _ = open.pop(),
                _ if directive.is_inclusion() && is_active => self.follow(visit, directive),
                _ if directive.is_inclusion() => self.skip(visit, directive),
                "define" if is_active => self.macros.define(operand),
                "undef" if is_active => self.macros.undefine(subject),
                "pragma" if is_active && subject == "once" => {
                    self.read_once.insert(identity(&visit.text));
                }
                _ => {}
            }
        }
    }

    fn choose(&mut self, visit: &OpenFile, directive: &LexedDirective) -> Branch {
        let is_defined = |tokens: &[Token]| {
            tokens.first().is_some_and(|name| self.macros.is_defined(&name.text))
        };
        let mut found = Vec::new();
        let mut test = |test: &str, operand: &[Token]| match (test, HeaderName::of(operand)) {
            ("defined", _) => is_defined(operand),
            ("__has_include", Some(name)) if self.search(visit, &name, false).is_some() => {
                found.push(name.text);
                true
            }
            ("__has_include", Some(name)) => self.named(visit, &name).is_some(),
            _ => false,
        };
        let holds = match directive.name.as_str() {
            "else" => Some(true),
            "ifdef" | "elifdef" => Some(is_defined(&directive.operand)),
            "ifndef" | "elifndef" => Some(!is_defined(&directive.operand)),
            _ => condition::holds(&self.macros.expand(&directive.operand), &mut test),
        };
        for name in found {
            let reason = format!("__has_include found {name}, but will not elsewhere");
            self.add_gap(visit, directive, &reason);
        }
        match holds {
            Some(true) => Branch::Taken,
            Some(false) => Branch::Awaited,
            None => {
                self.add_gap(visit, directive, "this condition could not be evaluated");
                Branch::Over
            }
        }
    }

    fn follow(&mut self, visit: &OpenFile, directive: &LexedDirective) {
        let site = visit.within.map(|within| DirectiveSite::new(within, &directive.span));
        let result = match HeaderName::of(&self.macros.expand(&directive.operand)) {
            None => Err("this #include does not expand to a file name".to_owned()),
            Some(name) if directive.name == "import" => {
                Err(format!("#import of {} is not recorded", name.text))
            }
            Some(name) => self.include(visit, site, &name, directive.name == "include_next"),
        };
        if let Err(reason) = result {
            self.add_gap(visit, directive, &reason);
        }
    }

    fn skip(&mut self, visit: &OpenFile, directive: &LexedDirective) {
        if let Some((within, name)) = visit.within.zip(HeaderName::of(&directive.operand))
            && directive.name == "include"
            && self.named(visit, &name).is_none()
        {
            let path = self.search(visit, &name, false);
            self.bundle.add_skipped(DirectiveSite::new(within, &directive.span), path);
        }
    }

    /// Reads the file that `name` means here. Fails with the reason for a gap.
    fn include(
        &mut self,
        visit: &OpenFile,
        site: Option<DirectiveSite>,
        name: &HeaderName,
        is_next: bool,
    ) -> Result<(), String> {
        // A compiler gives up there, and two such directives would never end.
        self.is_too_deep |= visit.depth >= DEEPEST;
        if self.is_too_deep {
            return Err("the includes nest too deeply".to_owned());
        }
        let asked = &name.text;
        let text = match (self.named(visit, name), self.search(visit, name, is_next)) {
            (Some(named), _) => named,
            (None, Some(path)) => {
                self.load(path).map_err(|error| format!("{asked} could not be read: {error}"))?
            }
            (None, None) if OWN_HEADERS.contains(&asked.as_str()) => return Ok(()),
            (None, None) => return Err(format!("the included file {asked} was not found")),
        };
        let (mut within, mut result) = (None, Ok(()));
        if let Some((site, real_path)) = site.zip(text.real_path.clone()) {
            let file = self.bundle.add_file(real_path, &text.label, &text.bytes);
            within = Some(Some(file));
            result = self.bundle.add_directive(site, file).map_err(|first| {
                format!("this #include asks for {asked} as well as {first}, which replaces it")
            });
        }
        if !self.read_once.contains(&identity(&text)) {
            self.read(&OpenFile { text, within, depth: visit.depth + 1 });
        }
        result
    }

    /// The specification has named headers searched before any folder.
    fn named(&self, visit: &OpenFile, name: &HeaderName) -> Option<Rc<SourceText>> {
        let beside = visit.text.folder.join(&name.text);
        let is_it = |text: &&Rc<SourceText>| {
            name.matches(&text.label)
                || visit.text.real_path.is_none() && beside == Path::new(&text.label)
        };
        self.named_headers.iter().find(is_it).cloned()
    }

    fn search(&self, visit: &OpenFile, name: &HeaderName, is_next: bool) -> Option<PathBuf> {
        // An absolute name replaces the folder that it is joined to.
        let mut paths: Vec<_> = self.search_path.iter().map(|it| it.join(&name.text)).collect();
        if is_next && visit.text.real_path.is_some() {
            let own =
                paths.iter().rposition(|path| path.canonicalize().ok() == visit.text.real_path);
            paths.drain(..own.map_or(0, |index| index + 1));
        } else if !name.angled {
            paths.insert(0, visit.text.folder.join(&name.text));
        }
        paths.into_iter().find(|path| path.is_file())
    }

    fn load(&mut self, path: PathBuf) -> io::Result<Rc<SourceText>> {
        if let Some(known) = self.files.get(&path) {
            return Ok(Rc::clone(known));
        } else if path.metadata()?.len() > LARGEST_FILE_MIB << 20 {
            return Err(io::Error::other(format!("it is larger than {LARGEST_FILE_MIB} MiB")));
        }
        let text = SourceText::new(&path, Some(path.canonicalize()?), fs::read(&path)?);
        self.files.insert(path, Rc::clone(&text));
        Ok(text)
    }

    /// What a named header lacks is told by [`Unit::gaps`](crate::Unit::gaps).
    fn add_gap(&mut self, visit: &OpenFile, directive: &LexedDirective, reason: &str) {
        if visit.within.is_some() {
            let line = directive::line_number(&visit.text.bytes, directive.span.start);
            self.bundle.add_gap(format!("{}:{line}: {reason}", visit.text.label));
        }
    }
}

fn identity(text: &SourceText) -> PathBuf {
    text.real_path.clone().unwrap_or_else(|| text.label.clone().into())
}
