//! A trace's programs as files, and the trace with those files once they are edited.

mod folder;
mod programs;
mod signature;
mod texts;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use cltape_edit::{Edited, NewCode, NewSource};
use cltape_format::read::Trace;
use cltape_model::text::{Count, list};
use cltape_source::Compiler;

use crate::{Error, Result};
use folder::{Index, ProgramFiles, on_one_line};
use programs::{RecordedProgram, RecordedPrograms};
use texts::{EditedFolder, editable};

/// What [`write`] has written.
#[derive(Debug)]
pub struct WrittenSources {
    /// Each program's file, with its kernels.
    pub programs: Vec<(String, Vec<String>)>,
    pub headers: usize,
    pub remarks: Vec<String>,
}

pub struct EditedSources {
    /// `None` where no file has changed.
    pub edited: Option<Edited>,
    /// The kernels of the programs that have changed.
    pub kernels: BTreeSet<String>,
    /// Which files have changed, and what was not used or not checked.
    pub remarks: Vec<String>,
}

/// Fills `folder`, which must be empty.
pub fn write(trace: &Trace, folder: &Path) -> Result<WrittenSources> {
    let recorded = RecordedPrograms::of(trace)?;
    let (index, mut headers) = (Index::of(&recorded.programs), BTreeSet::new());
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.join(name);
        let parent = path.parent().map_or(Ok(()), fs::create_dir_all);
        parent.and_then(|()| fs::write(&path, bytes)).map_err(|error| Error::File(path, error))
    };
    let mut programs = Vec::new();
    for (program, files) in recorded.programs.iter().zip(&index.programs) {
        write(&files.source, editable(&program.unit.source))?;
        write(&files.options_file(), (files.options.join("\n") + "\n").as_bytes())?;
        for ((_, text), name) in program.unit.headers().zip(&files.headers) {
            headers.insert(name);
            write(name, editable(text))?;
        }
        programs.push((files.source.clone(), program.kernels.clone()));
    }
    write(folder::INDEX, &index.to_json())?;
    Ok(WrittenSources { programs, headers: headers.len(), remarks: recorded.remarks() })
}

/// `shown_as` is the path by which a compiler's messages name the folder. It goes into the trace.
pub fn apply(
    trace: &Trace,
    folder: &Path,
    shown_as: &Path,
    compiler: &Compiler,
) -> Result<EditedSources> {
    let recorded = RecordedPrograms::of(trace)?;
    let index = Index::read(folder)?.unwrap_or_else(|| Index::of(&recorded.programs));
    let mut folder = EditedFolder::new(folder, shown_as);
    let pairs = recorded.programs.iter().filter_map(|it| Some((it, index.files_of(it)?)));
    let pairs: Vec<_> = pairs.filter(|(_, files)| folder.has_any_of(files)).collect();
    if pairs.is_empty() {
        let names = Index::of(&recorded.programs).programs.into_iter().map(|it| it.source);
        return Err(Error::Request(format!(
            "{} fits no program of this trace; `cltape sources` writes a folder that does, with {}",
            folder.path.display(),
            list(names, 4)
        )));
    }
    let (mut code, mut kernels, mut remarks) = (NewCode::default(), BTreeSet::new(), Vec::new());
    for (program, files) in pairs {
        let unchecked = edit(program, files, &mut folder, compiler, (&mut code, &mut kernels))?;
        remarks.extend(unchecked);
    }
    remarks.dedup();
    let strangers = folder.sources_beside(&index);
    if !strangers.is_empty() {
        remarks.push(format!("not used, as no program has that name: {}", list(strangers, 8)));
    }
    let edited = (!folder.changed.is_empty()).then(|| Edited::new(trace, &mut code)).transpose()?;
    remarks.push(match folder.changed.len() {
        0 => format!("no file in {} differs from the trace", folder.path.display()),
        count => format!("{} changed: {}", Count(count as u64, "file"), list(folder.changed, 8)),
    });
    Ok(EditedSources { edited, kernels, remarks })
}

/// Returns what could not be checked.
fn edit(
    program: &RecordedProgram,
    files: &ProgramFiles,
    folder: &mut EditedFolder<'_>,
    compiler: &Compiler,
    (code, kernels): (&mut NewCode, &mut BTreeSet<String>),
) -> Result<Option<String>> {
    let (unit, options) = (folder.unit(program, files)?, folder.options(files)?);
    let new_options = |old: &String| options.get(&on_one_line(old)).unwrap_or(old).clone();
    if unit.is_none() && program.builds.iter().all(|(_, old)| new_options(old) == *old) {
        return Ok(None);
    }
    let file = folder.path.join(&files.source).display().to_string();
    if program.is_in_linked_binary {
        return Err(Error::Request(format!(
            "{file} cannot be replaced: the program loads it as part of a linked binary; record \
             again with --force-source"
        )));
    }
    let mut unit = unit.unwrap_or_else(|| program.unit.clone());
    unit.options = new_options(&program.unit.options);
    let unchecked = signature::check(program, &unit, compiler)
        .map_err(|change| Error::Request(format!("{file}: {change}")))?;
    program.creations.iter().for_each(|&call| code.replace_source(call, NewSource::of(&unit)));
    for (creation, index) in &program.header_creations {
        let text = unit.named_headers[*index].1.clone();
        if text != program.unit.named_headers[*index].1 {
            code.replace_source(*creation, NewSource { text, ..NewSource::default() });
        }
    }
    program.builds.iter().for_each(|(build, old)| code.replace_options(*build, new_options(old)));
    kernels.extend(program.users.iter().cloned());
    Ok(unchecked)
}
