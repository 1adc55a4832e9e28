//! An executable or a library on disk, and the file that holds its debug information.

use std::borrow::Cow;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use addr2line::gimli::{self, DwarfSections, EndianSlice, NativeEndian, SectionId};
use memmap2::Mmap;
use object::{Object, ObjectSection};

use crate::names::SymbolNames;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

pub struct Binary {
    code: MappedFile,
    /// Where its debug information has been split off.
    debug: Option<MappedFile>,
}

struct MappedFile {
    bytes: Mmap,
    modified: Option<SystemTime>,
}

impl Binary {
    /// `None` where the file is gone, or is no longer the one that ran.
    pub fn open(path: &Path, build_id: Option<&str>) -> Option<Self> {
        let code = MappedFile::open(path).filter(|code| code.build_id().as_deref() == build_id)?;
        let object = code.parse()?;
        let debug = if object.has_debug_symbols() {
            None
        } else {
            build_id.and_then(by_build_id).or_else(|| by_link(path, &object))
        };
        Some(Self { code, debug })
    }

    pub fn has_changed_since(&self, time: SystemTime) -> bool {
        self.code.modified.is_none_or(|modified| modified > time)
    }

    /// Lends what the files know of their addresses. Most of it is parsed only when asked for.
    pub fn with_names(&self, read: impl FnOnce(&SymbolNames<'_>)) {
        let Some(code) = self.code.parse() else { return };
        let split = self.debug.as_ref().and_then(MappedFile::parse);
        let debug = split.as_ref().unwrap_or(&code);
        let sections = DwarfSections::load(|id| Ok::<_, gimli::Error>(section(debug, id))).ok();
        let dwarf =
            sections.as_ref().map(|it| it.borrow(|bytes| EndianSlice::new(bytes, NativeEndian)));
        read(&SymbolNames::new(&code, debug, dwarf));
    }
}

impl MappedFile {
    fn open(path: &Path) -> Option<Self> {
        // Opening a pipe would wait for its writer.
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        // SAFETY: linkers and package managers replace such a file, and do not write into it.
        let bytes = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
        Some(Self { bytes, modified: metadata.modified().ok() })
    }

    fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    fn build_id(&self) -> Option<String> {
        self.parse()?.build_id().ok()?.map(cltape_format::hex)
    }
}

/// The sections that describe variables and macros are large, and not worth decompressing.
fn section<'a>(file: &object::File<'a>, id: SectionId) -> Cow<'a, [u8]> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    let is_needed =
        !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes);
    let section = file.section_by_name(id.name()).filter(|_| is_needed);
    section.and_then(|section| section.uncompressed_data().ok()).unwrap_or_default()
}

fn by_build_id(id: &str) -> Option<MappedFile> {
    let (folder, name) = id.split_at_checked(2)?;
    MappedFile::open(format!("{DEBUG_FOLDER}/.build-id/{folder}/{name}.debug").as_ref())
}

/// Looks where GDB does for the file that `.gnu_debuglink` names.
fn by_link(path: &Path, object: &object::File<'_>) -> Option<MappedFile> {
    let (name, checksum) = object.gnu_debuglink().ok()??;
    let (name, folder) = (str::from_utf8(name).ok()?, path.parent()?);
    let mirror = PathBuf::from(format!("{DEBUG_FOLDER}{}", folder.display()));
    let candidates = [folder.to_owned(), folder.join(".debug"), mirror].into_iter();
    let mut candidates = candidates.filter_map(|folder| MappedFile::open(&folder.join(name)));
    candidates.find(|debug| crc32fast::hash(&debug.bytes) == checksum)
}
