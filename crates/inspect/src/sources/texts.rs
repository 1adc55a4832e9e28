//! Reads the files of a folder, and finds out which of them differ from the trace's texts.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::{fs, io};

use cltape_format::includes::{Directive, IncludedFile};
use cltape_model::text::Count;
use cltape_source::Unit;
use encoding_rs::Encoding;

use super::folder::{HEADERS, Index, ProgramFiles, on_one_line, stays_inside};
use super::programs::RecordedProgram;
use crate::{Error, Result};

/// It ends the line by which a compiler's messages name the user's file.
const LABEL_END: &str = " /* cltape --sources */\n";

pub struct EditedFolder<'a> {
    pub path: &'a Path,
    shown_as: &'a Path,
    pub changed: BTreeSet<String>,
    /// The files that new directives have led to.
    included: BTreeSet<String>,
}

/// A recorded text without what would be in an editor's way.
pub fn editable(text: &[u8]) -> &[u8] {
    let first_line = text.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    let start = if first_line.ends_with(LABEL_END.as_bytes()) { first_line.len() } else { 0 };
    let text = &text[start..];
    &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// Follows a byte-order mark, as editors on Windows write. Other bytes stay as they are.
pub fn decode(bytes: Vec<u8>) -> Vec<u8> {
    match Encoding::for_bom(&bytes) {
        Some((encoding, _)) => encoding.decode(&bytes).0.into_owned().into(),
        None => bytes,
    }
}

/// Whether they differ in more than what an editor changes by itself.
fn differs(recorded: &[u8], edited: &[u8]) -> bool {
    let lines = |text: &[u8]| {
        let text = String::from_utf8_lossy(&decode(text.into())).replace("\r\n", "\n");
        text.trim_end().split(['\n', '\r']).map(|it| it.trim_end().to_owned()).collect::<Vec<_>>()
    };
    lines(editable(recorded)) != lines(edited)
}

impl<'a> EditedFolder<'a> {
    pub fn new(path: &'a Path, shown_as: &'a Path) -> Self {
        Self { path, shown_as, changed: BTreeSet::new(), included: BTreeSet::new() }
    }

    pub fn has_any_of(&self, files: &ProgramFiles) -> bool {
        files.texts().chain([&*files.options_file()]).any(|name| self.path.join(name).exists())
    }

    /// The `.cl` files that stand for nothing.
    pub fn sources_beside(&self, index: &Index) -> Vec<String> {
        let entries = fs::read_dir(self.path).into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
        let is_known = |name: &String| {
            self.included.contains(name) || index.programs.iter().any(|it| it.source == *name)
        };
        let names: BTreeSet<_> = names.filter(|it| it.ends_with(".cl") && !is_known(it)).collect();
        names.into_iter().collect()
    }

    /// A file that is not there counts as unchanged.
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path.join(name);
        match fs::read(&path) {
            Ok(bytes) => Ok(Some(decode(bytes))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::File(path, error)),
        }
    }

    /// The new options for each line that has changed.
    pub fn options(&mut self, files: &ProgramFiles) -> Result<HashMap<String, String>> {
        let name = files.options_file();
        let Some(text) = self.read(&name)? else { return Ok(HashMap::new()) };
        let (text, count) =
            (String::from_utf8_lossy(&text).replace("\r\n", "\n"), files.options.len());
        let mut lines: Vec<_> = match count {
            1 => vec![on_one_line(&text)],
            _ => text.split(['\n', '\r']).map(on_one_line).collect(),
        };
        while lines.len() > count && lines.pop_if(|last| last.is_empty()).is_some() {}
        if lines.len() != count {
            return Err(Error::Request(format!(
                "{} must keep its {}: the program builds this source with each of them",
                self.path.join(name).display(),
                Count(count as u64, "line")
            )));
        }
        let pairs = files.options.iter().cloned().zip(lines);
        let edits: HashMap<_, _> = pairs.filter(|(old, new)| old != new).collect();
        self.changed.extend((!edits.is_empty()).then_some(name));
        Ok(edits)
    }

    /// The program with the folder's texts. `None` where none of them has changed.
    pub fn unit(
        &mut self,
        program: &RecordedProgram,
        files: &ProgramFiles,
    ) -> Result<Option<Unit>> {
        let recorded =
            [&program.unit.source[..]].into_iter().chain(program.unit.headers().map(|it| it.1));
        let (mut texts, mut has_changed) = (Vec::new(), false);
        for (name, recorded) in files.texts().zip(recorded) {
            let edited = self.read(name)?.filter(|edited| differs(recorded, edited));
            has_changed |= edited.is_some();
            self.changed.extend(edited.as_ref().map(|_| name.to_owned()));
            texts.push((
                name.to_owned(),
                edited.unwrap_or_else(|| decode(editable(recorded).into())),
            ));
        }
        if !has_changed {
            return Ok(None);
        }
        let mut unit = program.unit.clone();
        let named = texts.split_off(texts.len().min(1 + unit.includes.files.len()));
        for ((_, header), (name, text)) in unit.named_headers.iter_mut().zip(named) {
            *header = self.labelled(&name, &text);
        }
        // A new directive can add a text, which may hold new directives itself.
        let mut next = 0;
        while let Some((name, text)) = texts.get(next) {
            let (file, text) = (next.checked_sub(1).map(|it| it as u32), self.labelled(name, text));
            let folder = name.rsplit_once('/').map_or(String::new(), |it| format!("{}/", it.0));
            for (wanted, directive) in unit.replace_text(file, text) {
                if !unit.named_headers.iter().any(|(name, _)| *name == wanted)
                    && let Some(file) = self.include(&wanted, &folder, &mut texts, &mut unit)?
                {
                    unit.includes.directives.push(Directive { file, ..directive });
                }
            }
            next += 1;
        }
        Ok(Some(unit))
    }

    /// The index among the unit's files of the one that a new directive asks for.
    fn include(
        &mut self,
        wanted: &str,
        beside: &str,
        texts: &mut Vec<(String, Vec<u8>)>,
        unit: &mut Unit,
    ) -> Result<Option<u32>> {
        let wanted = wanted.trim_start_matches("./");
        let places =
            [format!("{beside}{wanted}"), format!("{HEADERS}/{wanted}"), wanted.to_owned()];
        for name in
            places.iter().map(|name| without_detours(name)).filter(|name| stays_inside(name))
        {
            if let Some(known) = texts[1..].iter().position(|(own, _)| *own == name) {
                return Ok(Some(known as u32));
            } else if let Some(text) = self.read(&name)? {
                unit.includes
                    .files
                    .push(IncludedFile { path: name.clone(), contents: Vec::new().into() });
                self.included.insert(name.clone());
                texts.push((name, text));
                return Ok(Some(unit.includes.files.len() as u32 - 1));
            }
        }
        Ok(None)
    }

    fn labelled(&self, name: &str, text: &[u8]) -> Vec<u8> {
        let path = self.shown_as.join(name).display().to_string();
        let path = path.replace('\\', "/").replace(|c: char| c == '"' || c.is_control(), "_");
        [format!("#line 1 \"{path}\"{LABEL_END}").as_bytes(), text].concat()
    }
}

/// `include/../z.h` becomes `z.h`.
fn without_detours(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        if part != ".." || parts.pop_if(|last| !["..", ""].contains(last)).is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}
