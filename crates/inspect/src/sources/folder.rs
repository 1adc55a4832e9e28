//! Which file of a folder holds which text of a trace.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path};
use std::{fs, io};

use cltape_format::notes::file_name;
use serde::{Deserialize, Serialize};

use super::programs::RecordedProgram;
use super::texts::decode;
use crate::{Error, Result};

/// It lets the folder serve other traces of the same programs too, such as a cut.
pub const INDEX: &str = "cltape-sources.json";
pub const HEADERS: &str = "include";

/// Further kernels are left out of a file's name once it is this long.
const LONG_NAME: usize = 48;

#[derive(Debug, Serialize, Deserialize)]
pub struct Index {
    pub programs: Vec<ProgramFiles>,
}

/// Paths are relative to the folder.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProgramFiles {
    fingerprint: String,
    pub source: String,
    /// One for each of [`Unit::headers`](cltape_source::Unit::headers).
    pub headers: Vec<String>,
    /// The distinct options of its builds, as they stand in the lines of its file of options.
    pub options: Vec<String>,
}

impl Index {
    pub fn of(programs: &[RecordedProgram]) -> Self {
        let (mut taken, mut headers) = (HashSet::new(), HashMap::new());
        // Some file systems ignore the case of letters.
        let mut first_free = |name: &dyn Fn(u32) -> String| {
            (1..).map(name).find(|name| taken.insert(name.to_lowercase())).unwrap_or_default()
        };
        let mut describe = |program: &'_ RecordedProgram| {
            let stem = stem_of(&program.kernels);
            let source = first_free(&|nth| match nth {
                1 => format!("{stem}.cl"),
                _ => format!("{stem}-{nth}.cl"),
            });
            let paths = program.unit.headers().map(|(path, text)| {
                let name = plain(file_name(path));
                let place = |nth| match nth {
                    1 => format!("{HEADERS}/{name}"),
                    _ => format!("{HEADERS}-{nth}/{name}"),
                };
                headers
                    .entry((path.to_owned(), text.to_vec()))
                    .or_insert_with(|| first_free(&place))
                    .clone()
            });
            let mut options: Vec<_> =
                program.builds.iter().map(|(_, it)| on_one_line(it)).collect();
            let mut seen = HashSet::new();
            options.retain(|line| seen.insert(line.clone()));
            ProgramFiles {
                fingerprint: program.fingerprint(),
                source,
                headers: paths.collect(),
                options,
            }
        };
        Self { programs: programs.iter().map(&mut describe).collect() }
    }

    /// `None` where the folder has none.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        fs::read_dir(folder).map_err(|error| Error::File(folder.into(), error))?;
        let path = folder.join(INDEX);
        let index =
            fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice::<Self>(&decode(bytes))?));
        match index {
            Ok(index) if index.programs.iter().flat_map(ProgramFiles::texts).all(stays_inside) => {
                Ok(Some(index))
            }
            Ok(_) => {
                Err(Error::Request(format!("{} names a file outside its folder", path.display())))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::File(path, error)),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("an index is plain data")
    }

    pub fn files_of(&self, program: &RecordedProgram) -> Option<&ProgramFiles> {
        let fingerprint = program.fingerprint();
        self.programs.iter().find(|files| files.fingerprint == fingerprint)
    }
}

impl ProgramFiles {
    pub fn options_file(&self) -> String {
        format!("{}.options", self.source.trim_end_matches(".cl"))
    }

    /// Its source, and then its headers.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.source].into_iter().chain(&self.headers).map(String::as_str)
    }
}

pub fn stays_inside(path: &str) -> bool {
    Path::new(path).components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
}

pub fn on_one_line(options: &str) -> String {
    options.replace(['\n', '\r', '\u{a0}'], " ").trim().to_owned()
}

fn stem_of(kernels: &[String]) -> String {
    let mut stem = kernels.first().map_or("program".to_owned(), |first| plain(first));
    for kernel in kernels.iter().skip(1) {
        if stem.len() + kernel.len() > LONG_NAME {
            return stem + "+more";
        }
        stem = format!("{stem}+{}", plain(kernel));
    }
    stem
}

/// A stranger's name as one that is a plain file on every system.
fn plain(name: &str) -> String {
    const DEVICES: [&str; 6] = ["con", "prn", "aux", "nul", "com", "lpt"];
    let keep = |c: char| if c.is_ascii_alphanumeric() || "_.-".contains(c) { c } else { '_' };
    let name: String = name.trim_matches(['.', '-']).chars().take(100).map(keep).collect();
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(char::is_numeric);
    if name.is_empty() || DEVICES.contains(&&*stem.to_lowercase()) {
        format!("_{name}")
    } else {
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strangers_name_is_a_plain_file() {
        let names = ["..", "../x", "-rf", "AUX.h", "a b\n", "common.h"].map(plain);
        assert_eq!(names, ["_", "_x", "rf", "_AUX.h", "a_b_", "common.h"]);
    }
}
