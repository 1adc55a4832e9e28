//! The slots through which a loaded library calls the functions of others.

use std::ffi::{CStr, CString, c_char};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::stack::{Segment, each_image};

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
/// How many relocations at the start of the table name no symbol.
const DT_RELACOUNT: usize = 0x6fff_fff9;

/// `GLOB_DAT` and `JUMP_SLOT`. On other processors no slot is found.
const SLOT_TYPES: &[u32] = if cfg!(target_arch = "x86_64") {
    &[6, 7]
} else if cfg!(target_arch = "aarch64") {
    &[1025, 1026]
} else {
    &[]
};

/// `Elf64_Rela`, on a little-endian processor.
#[repr(C)]
struct ElfRelocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    _addend: usize,
}

pub struct Import {
    /// The path of the library that has it.
    pub library: CString,
    pub name: CString,
    slot: usize,
    /// The dynamic linker has made these addresses read-only.
    sealed: Range<usize>,
}

impl Import {
    /// Returns whether the library now calls `function` instead.
    ///
    /// # Safety
    /// The library must still be loaded, and the function must serve as the imported one.
    pub unsafe fn redirect(&self, function: usize) -> bool {
        // SAFETY: it takes only a number.
        let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = self.slot - self.slot % size;
        // A page that the range ends within has stayed writable.
        let is_sealed = self.sealed.contains(&self.slot) && page + size <= self.sealed.end;
        // SAFETY: the page holds the library's data, and ends up as it was.
        let protect =
            |access| !is_sealed || unsafe { libc::mprotect(page as _, size, access) } == 0;
        protect(libc::PROT_READ | libc::PROT_WRITE) && {
            // SAFETY: the slot is an aligned word, which other threads only read.
            unsafe { AtomicUsize::from_ptr(self.slot as _) }.store(function, Ordering::Release);
            protect(libc::PROT_READ)
        }
    }
}

/// The imports of all libraries whose paths are wanted.
pub fn imports_of(is_wanted: impl Fn(&CStr) -> bool) -> Vec<Import> {
    let mut found = Vec::new();
    each_image(&mut |info, segments| {
        // SAFETY: the linker gives a C string and a loaded library, which stay while it calls back.
        unsafe {
            let library = CStr::from_ptr(info.dlpi_name);
            if is_wanted(library) {
                list(library, info.dlpi_addr as usize, segments, &mut found);
            }
        }
        ControlFlow::Continue(())
    });
    found
}

/// # Safety
/// The segments must be those of a library that is loaded at `bias`.
unsafe fn list(library: &CStr, bias: usize, segments: &[Segment], found: &mut Vec<Import>) {
    let range_of = |kind| {
        let segment = segments.iter().find(|segment| segment.p_type == kind)?;
        let start = bias.wrapping_add(segment.p_vaddr as usize);
        Some(start..start + segment.p_memsz as usize)
    };
    let Some(dynamic) = range_of(libc::PT_DYNAMIC).filter(|_| !SLOT_TYPES.is_empty()) else {
        return;
    };
    let sealed = range_of(libc::PT_GNU_RELRO).unwrap_or_default();
    // SAFETY: the segment is a list of tags with their values.
    let entries: &[[usize; 2]] = unsafe { table(dynamic.start, dynamic.len()) };
    let value = |tag| entries.iter().find(|entry| entry[0] == tag).map_or(0, |entry| entry[1]);
    // The linker adds the bias to these only where it can write to the segment.
    let address = |tag| if value(tag) < bias { bias + value(tag) } else { value(tag) };
    // SAFETY: these are the tables that the linker itself has followed.
    unsafe {
        let of_data: &[ElfRelocation] = table(address(DT_RELA), value(DT_RELASZ));
        let of_calls: &[ElfRelocation] = table(address(DT_JMPREL), value(DT_PLTRELSZ));
        let all = of_data.iter().skip(value(DT_RELACOUNT)).chain(of_calls);
        for relocation in all.filter(|relocation| SLOT_TYPES.contains(&relocation.kind)) {
            let symbols = address(DT_SYMTAB) as *const libc::Elf64_Sym;
            let name =
                address(DT_STRTAB) + (*symbols.add(relocation.symbol as usize)).st_name as usize;
            found.push(Import {
                library: library.to_owned(),
                name: CStr::from_ptr(name as *const c_char).to_owned(),
                slot: bias + relocation.offset,
                sealed: sealed.clone(),
            });
        }
    }
}

/// # Safety
/// The bytes must be values of the type, unless there are none.
unsafe fn table<'a, T>(address: usize, bytes: usize) -> &'a [T] {
    match bytes / size_of::<T>() {
        0 => &[],
        // SAFETY: the caller vouches for them.
        count => unsafe { std::slice::from_raw_parts(address as *const T, count) },
    }
}
