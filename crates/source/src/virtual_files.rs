//! Compiles a stranger's source where it can read no file but its own.
//!
//! clang reaches files only through its virtual file system, whether for `#include`,
//! `__has_include`, `#embed` or a pragma. An overlay that does not fall through to the disk leaves
//! it just the built-in headers, and the unit's files are handed over in memory.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tempfile::NamedTempFile;

use crate::clang::{FilePosition, Libclang, Translation};
use crate::directive::without_byte_order_mark;
use crate::{Error, Location, SOURCE_LABEL, Target, Unit, options, sys};

const BUILT_IN_FOLDER: &str = "/cltape/built-in";
pub(crate) const NAMED_FOLDER: &str = "/cltape/named";
const UNIT_FOLDER: &str = "/cltape/unit";

/// How much of a line is quoted on either side of a name. Generated sources can be one line.
const QUOTED_BYTES: usize = 200;

pub(crate) struct VirtualFiles<'a> {
    libclang: &'a Libclang,
    overlay: NamedTempFile,
}

/// A unit's syntax tree, and the files that its positions refer to.
pub(crate) struct Compiled {
    pub translation: Translation,
    files: Vec<MountedFile>,
}

pub(crate) struct MountedFile {
    pub virtual_path: String,
    pub label: String,
    pub text: Vec<u8>,
    preamble_lines: u32,
}

impl<'a> VirtualFiles<'a> {
    /// `scratch` is a folder for temporary files.
    pub fn new(libclang: &'a Libclang, headers: &Path, scratch: &Path) -> Result<Self, Error> {
        let overlay = overlay(&[("directory-remap", BUILT_IN_FOLDER, headers.into())], scratch)?;
        Ok(Self { libclang, overlay })
    }

    /// clang carries on without an overlay that it cannot use, so this checks that a file known
    /// to exist has become invisible.
    pub fn verify(&self) -> Result<(), Error> {
        let on_disk = self.overlay.path().display();
        let text =
            format!("#if __has_include(\"{on_disk}\")\n#error the disk is visible\n#endif\n");
        let path = format!("{UNIT_FOLDER}/check.cl");
        let mut arguments = self.confined(Target::default().arguments(&[]));
        arguments.push("-cl-no-stdinc".to_owned());
        match self.libclang.parse(&[(&path, text.as_bytes())], &arguments)?.errors().first() {
            Some(error) => Err(Error::not_run(format!("it is not confined: {}", error.message))),
            None => Ok(()),
        }
    }

    pub fn compile(&self, unit: &Unit, target: &Target) -> Result<Compiled, Error> {
        self.compile_with("", unit, target.arguments(&options::split(&unit.options)))
    }

    /// `preamble` is whole lines, which follow clang's own header. The arguments must name no file or
    /// folder.
    pub fn compile_with(
        &self,
        preamble: &str,
        unit: &Unit,
        arguments: Vec<String>,
    ) -> Result<Compiled, Error> {
        let mut files = files(unit)?;
        if !preamble.is_empty() {
            let source = &mut files[0];
            let preamble = format!("{preamble}#line 1\n");
            source.text = [preamble.as_bytes(), without_byte_order_mark(&source.text)].concat();
            source.preamble_lines += preamble.lines().count() as u32;
        }
        let in_memory: Vec<_> = files.iter().map(|it| (&*it.virtual_path, &*it.text)).collect();
        let translation = self.libclang.parse(&in_memory, &self.confined(arguments))?;
        Ok(Compiled { translation, files })
    }

    fn confined(&self, mut arguments: Vec<String>) -> Vec<String> {
        arguments.extend([
            format!("-ivfsoverlay{}", self.overlay.path().display()),
            format!("-isystem{BUILT_IN_FOLDER}"),
            format!("-I{NAMED_FOLDER}"),
            // Otherwise clang searches the disk for these toolkits, for every source.
            format!("--cuda-path={UNIT_FOLDER}"),
            format!("--rocm-path={UNIT_FOLDER}"),
        ]);
        arguments
    }
}

/// A file system that holds only these entries, each with its type, its path, and where it really
/// is.
pub(crate) fn overlay(
    entries: &[(&str, &str, PathBuf)],
    scratch: &Path,
) -> Result<NamedTempFile, Error> {
    let mut roots = entries.iter().map(|(kind, name, real)| {
        let [name, real] = [name, &*sys::spell(real)].map(|path| path.replace('\'', "''"));
        format!("{{ 'type': '{kind}', 'name': '{name}', 'external-contents': '{real}' }}")
    });
    let yaml = format!(
        "{{ 'version': 0, 'fallthrough': false, 'use-external-names': false, 'roots': [{}] }}",
        roots.join(", ")
    );
    let mut overlay = NamedTempFile::new_in(scratch).map_err(Error::not_run)?;
    overlay.write_all(yaml.as_bytes()).map_err(Error::not_run)?;
    Ok(overlay)
}

/// The unit's files, with its source first.
pub(crate) fn files(unit: &Unit) -> Result<Vec<MountedFile>, Error> {
    let file = |folder, name: &str, label: &str, text: &[u8]| MountedFile {
        virtual_path: format!("{folder}/{name}"),
        label: label.to_owned(),
        text: text.to_vec(),
        preamble_lines: 0,
    };
    let relocated = unit.relocate()?;
    let source = file(UNIT_FOLDER, "cltape-source.cl", SOURCE_LABEL, &relocated.source);
    let mut files = vec![MountedFile { preamble_lines: relocated.preamble_lines, ..source }];
    for ((name, text), recorded) in relocated.files().zip(&unit.includes.files) {
        files.push(file(UNIT_FOLDER, &name, &recorded.path, text));
    }
    let named = unit.named_headers.iter().map(|(it, text)| (it.trim_start_matches("./"), it, text));
    // Of two headers with one name, the specification has the first used.
    for (name, label, text) in named.unique_by(|&(name, ..)| name) {
        // Files in memory are matched by spelling, so both usual spellings get one.
        files.push(file(NAMED_FOLDER, name, label, text));
        files.push(file(NAMED_FOLDER, &format!("./{name}"), label, text));
    }
    Ok(files)
}

impl Compiled {
    /// The index of a position's file, with the source as 0 and the included files after it, and
    /// its line in the unit's own text.
    pub fn line_of(&self, position: &FilePosition) -> Option<(usize, u32)> {
        let index = self.files.iter().position(|file| file.virtual_path == position.file)?;
        Some((index, position.line.checked_sub(self.files[index].preamble_lines)?))
    }

    /// The text from one position up to a later one in the same file.
    pub fn between(&self, from: &FilePosition, to: &FilePosition) -> Option<&[u8]> {
        let file = self.files.iter().find(|file| file.virtual_path == from.file)?;
        file.text.get(from.offset..to.offset).filter(|_| from.file == to.file)
    }

    /// `None` for a position in a built-in header.
    pub fn locate(&self, position: &FilePosition) -> Option<Location> {
        let file = self.files.iter().find(|file| file.virtual_path == position.file)?;
        let rest = file.text.get(position.offset..)?.iter();
        let name = rest.take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
        Some(Location {
            file: file.label.clone(),
            line: position.line.saturating_sub(file.preamble_lines).max(1),
            column: position.column,
            ..quote(&file.text, position.offset..position.offset + name)
        })
    }
}

/// The line around a part of a text. The caller knows its file and its number.
pub(crate) fn quote(text: &[u8], part: Range<usize>) -> Location {
    let (before, rest) = text.split_at(part.start);
    let (part, after) = rest.split_at(part.len().min(QUOTED_BYTES));
    let before = &before[before.len() - quoted_length(before.iter().rev())..];
    let after = &after[..quoted_length(after.iter())];
    let [before, part, after] = [before, part, after].map(String::from_utf8_lossy);
    let span = before.len()..before.len() + part.len();
    let line_text = [before, part, after].concat();
    Location { column: span.start as u32 + 1, span, line_text, ..Location::default() }
}

fn quoted_length<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes.take(QUOTED_BYTES).take_while(|byte| !matches!(byte, b'\r' | b'\n')).count()
}
