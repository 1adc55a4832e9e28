//! Compiles a stranger's source where it can read no file but its own.
//!
//! clang reaches files only through its virtual file system, whether for `#include`,
//! `__has_include`, `#embed` or a pragma. An overlay that does not fall through to the disk leaves
//! it just the built-in headers, and the unit's files are handed over in memory.

use std::collections::HashSet;
use std::env;
use std::io::Write;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::clang::{FilePosition, Libclang, Translation, VirtualFile};
use crate::{Error, Location, SOURCE_LABEL, Target, Unit, compiler, options, sys};

const BUILT_IN_FOLDER: &str = "/cltape/built-in";
const NAMED_FOLDER: &str = "/cltape/named";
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

struct MountedFile {
    virtual_path: String,
    label: String,
    text: Vec<u8>,
    preamble_lines: u32,
}

impl<'a> VirtualFiles<'a> {
    pub fn new(libclang: &'a Libclang, headers: &Path) -> Result<Self, Error> {
        let headers = sys::spell(headers).replace('\'', "''");
        let yaml = format!(
            "{{ 'version': 0, 'fallthrough': false, 'use-external-names': false, 'roots': [{{ \
             'type': 'directory-remap', 'name': '{BUILT_IN_FOLDER}', \
             'external-contents': '{headers}' }}] }}"
        );
        let folder = env::var_os(compiler::SCRATCH).map_or_else(env::temp_dir, Into::into);
        let mut overlay = NamedTempFile::new_in(folder).map_err(Error::not_run)?;
        overlay.write_all(yaml.as_bytes()).map_err(Error::not_run)?;
        let sandbox = Self { libclang, overlay };
        sandbox.verify()?;
        Ok(sandbox)
    }

    /// clang carries on without an overlay that it cannot use, so this checks that a file known
    /// to exist has become invisible.
    fn verify(&self) -> Result<(), Error> {
        let on_disk = self.overlay.path().display();
        let text =
            format!("#if __has_include(\"{on_disk}\")\n#error the disk is visible\n#endif\n");
        let file = VirtualFile { path: &format!("{UNIT_FOLDER}/check.cl"), text: text.as_bytes() };
        let mut arguments = self.arguments(&Target::default(), "");
        arguments.push("-cl-no-stdinc".to_owned());
        match self.libclang.parse(&[file], &arguments)?.errors().first() {
            Some(error) => Err(Error::not_run(format!("it is not confined: {}", error.message))),
            None => Ok(()),
        }
    }

    pub fn compile(&self, unit: &Unit, target: &Target) -> Result<Compiled, Error> {
        let files = files(unit)?;
        let in_memory = files.iter().map(|f| VirtualFile { path: &f.virtual_path, text: &f.text });
        let arguments = self.arguments(target, &unit.options);
        let translation = self.libclang.parse(&in_memory.collect::<Vec<_>>(), &arguments)?;
        Ok(Compiled { translation, files })
    }

    fn arguments(&self, target: &Target, options: &str) -> Vec<String> {
        let mut arguments = target.arguments(&options::split(options));
        arguments.extend([
            format!("-ivfsoverlay{}", self.overlay.path().display()),
            format!("-isystem{BUILT_IN_FOLDER}"),
            format!("-I{NAMED_FOLDER}"),
        ]);
        arguments
    }
}

/// The unit's files, with its source first.
fn files(unit: &Unit) -> Result<Vec<MountedFile>, Error> {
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
    let mut taken = HashSet::new();
    for (label, text) in &unit.named_headers {
        // Files in memory are matched by spelling, so both usual spellings get one.
        let name = label.trim_start_matches("./");
        // Of two headers with one name, the specification has the first used.
        if taken.insert(name) {
            files.push(file(NAMED_FOLDER, name, label, text));
            files.push(file(NAMED_FOLDER, &format!("./{name}"), label, text));
        }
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

    /// `None` for a position in a built-in header.
    pub fn locate(&self, position: &FilePosition) -> Option<Location> {
        let file = self.files.iter().find(|file| file.virtual_path == position.file)?;
        let (before, rest) = file.text.split_at_checked(position.offset)?;
        let name = rest.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let (name, after) = rest.split_at(name.take(QUOTED_BYTES).count());
        let before = &before[before.len() - quoted_length(before.iter().rev())..];
        let after = &after[..quoted_length(after.iter())];
        let [before, name, after] = [before, name, after].map(String::from_utf8_lossy);
        Some(Location {
            file: file.label.clone(),
            line: position.line.saturating_sub(file.preamble_lines).max(1),
            column: position.column,
            span: before.len()..before.len() + name.len(),
            line_text: [before, name, after].concat(),
        })
    }
}

fn quoted_length<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes.take(QUOTED_BYTES).take_while(|byte| !matches!(byte, b'\r' | b'\n')).count()
}
