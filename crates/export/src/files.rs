//! The files of the folder. Equal contents are written once.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use cltape_format::Data;
use cltape_format::read::Trace;
use cltape_model::privacy::Privacy;
use cltape_source::Relocated;
use rustc_hash::FxHashMap;

use crate::data_files::DataFiles;
use crate::{Result, kernel_text};

/// Bytes that the trace holds, or that were made from it.
#[derive(Debug, Clone, Copy)]
pub enum Bytes<'a> {
    Recorded(&'a Data),
    Made(&'a [u8]),
}

impl<'a> Bytes<'a> {
    pub fn len(self) -> u64 {
        match self {
            Self::Recorded(data) => data.len(),
            Self::Made(bytes) => bytes.len() as u64,
        }
    }

    /// The bytes, if they are few enough to stand in a statement.
    pub fn few(self) -> Option<&'a [u8]> {
        let bytes = match self {
            Self::Recorded(data) => data.inline(),
            Self::Made(bytes) => Some(bytes),
        };
        bytes.filter(|bytes| bytes.len() <= 32)
    }

    pub fn name(self) -> Data {
        match self {
            Self::Recorded(data) => data.clone(),
            Self::Made(bytes) => Data::of(bytes),
        }
    }

    pub fn blocks(self, trace: &'a Trace) -> impl Iterator<Item = Result<Vec<u8>>> {
        let count = if let Self::Recorded(data) = self { data.block_count() } else { 1 };
        (0..count).map(move |index| match self {
            Self::Recorded(data) => Ok(trace.read_block(data, index)?),
            Self::Made(bytes) => Ok(bytes.to_vec()),
        })
    }
}

/// Every stem that it is given must be made of [identifiers](crate::code::identifier).
pub struct Files<'a> {
    root: &'a Path,
    pub privacy: &'a Privacy,
    pub data: DataFiles<'a>,
    code: FxHashMap<Data, String>,
    include_folders: FxHashMap<Vec<Data>, String>,
    /// How many have each name, in lower case for the systems that ignore case.
    namesakes: FxHashMap<String, u64>,
    /// The sources and headers, each with its [`checksum`].
    pub editable: BTreeMap<String, u64>,
}

impl<'a> Files<'a> {
    pub fn new(trace: &'a Trace, root: &'a Path, privacy: &'a Privacy) -> Self {
        let (code, include_folders, namesakes, editable) = Default::default();
        let data = DataFiles::new(trace);
        Self { root, privacy, data, code, include_folders, namesakes, editable }
    }

    pub fn write(&self, path: &str, bytes: &[u8]) -> Result {
        Ok(self.create(path)?.write_all(bytes)?)
    }

    pub fn create(&self, path: &str) -> Result<File> {
        // The root is not made again: an interrupt may just have removed it.
        for (end, _) in path.match_indices('/') {
            fs::create_dir(self.root.join(&path[..end])).ok();
        }
        Ok(File::create_new(self.root.join(path))?)
    }

    fn number(&mut self, name: &str) -> u64 {
        let count = self.namesakes.entry(name.to_lowercase()).or_default();
        *count += 1;
        *count
    }

    /// The path of a source.
    pub fn source(&mut self, stem: &str, text: &[u8]) -> Result<String> {
        let text = kernel_text::hide(text, self.privacy);
        let path = self.code(stem, "cl", &text)?;
        self.editable.insert(path.clone(), checksum(&text));
        Ok(path)
    }

    /// The path of a file in `kernels/`.
    pub fn code(&mut self, stem: &str, extension: &str, bytes: &[u8]) -> Result<String> {
        let name = Data::of(bytes);
        if let Some(path) = self.code.get(&name) {
            return Ok(path.clone());
        }
        let path = match self.number(&format!("{stem}.{extension}")) {
            1 if !is_device_on_windows(stem) => format!("kernels/{stem}.{extension}"),
            number => format!("kernels/{stem}-{number}.{extension}"),
        };
        self.write(&path, bytes)?;
        self.code.insert(name, path.clone());
        Ok(path)
    }

    /// The folder with the files that a source includes.
    pub fn includes(&mut self, relocated: &Relocated) -> Result<String> {
        let names: Vec<_> = relocated.files().map(|(_, text)| Data::of(text)).collect();
        if let Some(folder) = self.include_folders.get(&names) {
            return Ok(folder.clone());
        }
        let folder = format!("kernels/include-{}", self.include_folders.len() + 1);
        for (name, text) in relocated.files() {
            let (path, text) = (format!("{folder}/{name}"), kernel_text::hide(text, self.privacy));
            self.write(&path, &text)?;
            self.editable.insert(path, checksum(&text));
        }
        self.include_folders.insert(names, folder.clone());
        Ok(folder)
    }
}

/// FNV-1a, as `runtime/data.c` has it.
fn checksum(bytes: &[u8]) -> u64 {
    let step = |sum: u64, &byte: &u8| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}

fn is_device_on_windows(stem: &str) -> bool {
    let stem = stem.to_lowercase();
    let letters = stem.trim_end_matches(|c: char| c.is_ascii_digit());
    ["aux", "com", "con", "lpt", "nul", "prn"].contains(&letters)
}
