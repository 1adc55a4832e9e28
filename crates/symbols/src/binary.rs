//! An executable or a library on disk, and the file that holds its debug information.

use std::borrow::Cow;
use std::fs::File;
use std::path::{Path, PathBuf};

use addr2line::gimli::{self, DwarfSections, EndianSlice, NativeEndian, SectionId};
use memmap2::Mmap;
use object::{Object, ObjectSection};

use crate::names::SymbolNames;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Lends what a binary's files know of their addresses, unless it is gone or has another build id.
/// Most of it is parsed only when asked for.
pub fn with_names(path: &Path, build_id: Option<&str>, read: impl FnOnce(&SymbolNames<'_>)) {
    let file = map(path);
    let Some(code) = file.as_ref().and_then(parse) else { return };
    if code.build_id().ok().flatten().map(cltape_format::hex).as_deref() != build_id {
        return;
    }
    let split = if code.has_debug_symbols() {
        None
    } else {
        build_id.and_then(by_build_id).or_else(|| by_link(path, &code))
    };
    let split = split.as_ref().and_then(parse);
    let debug = split.as_ref().unwrap_or(&code);
    let sections = DwarfSections::load(|id| Ok::<_, gimli::Error>(section(debug, id))).ok();
    let dwarf =
        sections.as_ref().map(|it| it.borrow(|bytes| EndianSlice::new(bytes, NativeEndian)));
    read(&SymbolNames::new(&code, debug, dwarf));
}

fn map(path: &Path) -> Option<Mmap> {
    // Opening a pipe would wait for its writer.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    // SAFETY: linkers and package managers replace such a file, and do not write into it.
    unsafe { Mmap::map(&file) }.ok()
}

fn parse(file: &Mmap) -> Option<object::File<'_>> {
    object::File::parse(&**file).ok()
}

/// The sections that describe variables and macros are large, and not worth decompressing.
fn section<'a>(file: &object::File<'a>, id: SectionId) -> Cow<'a, [u8]> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    let is_needed =
        !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes);
    let section = file.section_by_name(id.name()).filter(|_| is_needed);
    section.and_then(|section| section.uncompressed_data().ok()).unwrap_or_default()
}

fn by_build_id(id: &str) -> Option<Mmap> {
    let (folder, name) = id.split_at_checked(2)?;
    map(format!("{DEBUG_FOLDER}/.build-id/{folder}/{name}.debug").as_ref())
}

/// Looks where GDB does for the file that `.gnu_debuglink` names.
fn by_link(path: &Path, object: &object::File<'_>) -> Option<Mmap> {
    let (name, checksum) = object.gnu_debuglink().ok()??;
    let (name, folder) = (str::from_utf8(name).ok()?, path.parent()?);
    let mirror = PathBuf::from(format!("{DEBUG_FOLDER}{}", folder.display()));
    let candidates = [folder.to_owned(), folder.join(".debug"), mirror].into_iter();
    let mut candidates = candidates.filter_map(|folder| map(&folder.join(name)));
    candidates.find(|debug| crc32fast::hash(debug) == checksum)
}
