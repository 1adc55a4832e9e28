//! libclang, used as a preprocessor.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::bundle::{forced_includes, search_path};
use crate::clang::{CursorKind, Libclang, Mode, Position, Translation, VirtualFile, Visit};
use crate::options::BuildOption;
use crate::{Error, Target};

const WRAPPER: &str = "/cltape/cltape-wrapper.cl";
const SOURCE: &str = "/cltape/cltape-source.cl";

pub(super) struct Preprocessor<'a> {
    libclang: &'static Libclang,
    source: &'a [u8],
    arguments: Vec<String>,
    /// libclang has no mode that only preprocesses, but it can skip function bodies. So the
    /// source is included into one, which this text opens.
    wrapper: String,
}

/// What the preprocessor met in the branches that it took.
pub(super) struct Run {
    inclusions: Vec<(Place, String)>,
    errors: Vec<Place>,
}

struct Place {
    /// A real path; `None` for the program's own source.
    file: Option<PathBuf>,
    offset: usize,
}

impl<'a> Preprocessor<'a> {
    pub fn new(source: &'a [u8], options: &[BuildOption]) -> Result<Self, Error> {
        let mut arguments = Target::default().arguments(options);
        arguments.push("-cl-no-stdinc".to_owned());
        arguments.extend(search_path(options).map(|folder| format!("-I{folder}")));
        let mut wrapper = "void wrapper(void) {\n".to_owned();
        let included = forced_includes(options).chain([SOURCE]);
        wrapper.extend(included.map(|name| format!("#include \"{name}\"\n")));
        Ok(Self { libclang: Libclang::load()?, source, arguments, wrapper })
    }

    pub fn run(&self) -> Result<Run, Error> {
        let translation = self.parse(self.wrapper.as_bytes())?;
        let inclusions = inclusions(&translation).into_iter();
        let errors = translation.errors().into_iter();
        Ok(Run {
            inclusions: inclusions.filter_map(|(at, name)| Some((Place::of(at)?, name))).collect(),
            errors: errors.filter_map(|error| Place::of(error.position?)).collect(),
        })
    }

    /// The file name that each operand gives, with macros as they stand at the source's end.
    pub fn expand(&self, operands: &[Vec<u8>]) -> Result<Vec<Option<String>>, Error> {
        let mut wrapper = self.wrapper.clone().into_bytes();
        let mut offsets = Vec::new();
        for operand in operands {
            offsets.push(wrapper.len());
            wrapper.extend([b"#include ", operand.as_slice(), b"\n"].concat());
        }
        let mut inclusions = inclusions(&self.parse(&wrapper)?);
        inclusions.retain(|(at, _)| at.file == WRAPPER);
        let name_at = |offset| inclusions.iter().find(|(at, _)| at.offset == offset);
        Ok(offsets.into_iter().map(|offset| Some(name_at(offset)?.1.clone())).collect())
    }

    /// Whether `name` is one of clang's own headers, which a driver brings itself.
    pub fn is_built_in(&self, name: &str) -> bool {
        self.libclang.installation().is_ok_and(|clang| clang.headers.join(name).is_file())
    }

    fn parse(&self, open_wrapper: &[u8]) -> Result<Translation, Error> {
        let wrapper = [open_wrapper, b"}\n"].concat();
        let files = [
            VirtualFile { path: WRAPPER, text: &wrapper },
            VirtualFile { path: SOURCE, text: self.source },
        ];
        self.libclang.parse(&files, &self.arguments, Mode::Directives)
    }
}

fn inclusions(translation: &Translation) -> Vec<(Position, String)> {
    let mut inclusions = Vec::new();
    translation.root().visit(|cursor| {
        if cursor.kind() == CursorKind::Inclusion {
            inclusions.extend(cursor.position().map(|position| (position, cursor.name())));
        }
        Visit::Skip
    });
    inclusions
}

impl Run {
    /// The name that the directive at `span` asked for, each time that it was reached.
    pub fn names(&self, file: Option<&Path>, span: &Range<usize>) -> Vec<&str> {
        let here = self.inclusions.iter().filter(|(place, _)| place.is_in(file, span));
        here.map(|(_, name)| name.as_str()).collect()
    }

    pub fn has_error(&self, file: Option<&Path>, span: &Range<usize>) -> bool {
        self.errors.iter().any(|place| place.is_in(file, span))
    }
}

impl Place {
    fn of(position: Position) -> Option<Self> {
        let file = match position.file.as_str() {
            SOURCE => None,
            path => Some(Path::new(path).canonicalize().ok()?),
        };
        Some(Self { file, offset: position.offset })
    }

    /// The span's end counts, since that is where a missing token is reported.
    fn is_in(&self, file: Option<&Path>, span: &Range<usize>) -> bool {
        (span.start..=span.end).contains(&self.offset) && self.file.as_deref() == file
    }
}
