//! The calling thread's stack, and the modules that its frames belong to.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;

use crate::sys::{Frame, LoadedFile, stack_word};

const WORD: usize = size_of::<usize>();
/// A frame that lies further from the one before is taken to be on another stack.
const MAX_FRAME: usize = 8 << 20;
/// Some processors sign a stored return address in the bits above these.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    /// The frame's stack pointer at its call.
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// Up to `limit` frames whose slots lie above `anchor`, innermost first. `anchor` is the address
/// of a variable of a caller.
pub fn frames_above(anchor: usize, limit: usize) -> Vec<Frame> {
    struct Walk {
        anchor: usize,
        limit: usize,
        callee: usize,
        frames: Vec<Frame>,
    }
    extern "C" fn visit(context: *mut c_void, walk: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        // SAFETY: the context is the unwinder's, and the state is the one given below.
        let (walk, return_address, top) =
            unsafe { (&mut *walk.cast::<Walk>(), _Unwind_GetIP(context), _Unwind_GetCFA(context)) };
        let callee = std::mem::replace(&mut walk.callee, top)..top;
        if top <= walk.anchor {
            return GO_ON;
        }
        let Some(slot) = slot_of(return_address, callee) else { return STOP };
        walk.frames.push(Frame { return_address, slot });
        if walk.frames.len() < walk.limit { GO_ON } else { STOP }
    }
    let mut walk = Walk { anchor, limit, callee: 0, frames: Vec::with_capacity(limit) };
    // SAFETY: the state outlives the walk.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.frames
}

/// Finds a return address in the frame of the function that will return to it: x86 keeps it at
/// the top, and others near the bottom.
fn slot_of(return_address: usize, frame: Range<usize>) -> Option<usize> {
    if return_address == 0 || !(WORD..MAX_FRAME).contains(&frame.len()) {
        return None;
    }
    let mut slots = [frame.end - WORD].into_iter().chain(frame.step_by(WORD).take(64));
    // SAFETY: the frame is a live one of this thread.
    slots.find(|&slot| (unsafe { stack_word(slot) } ^ return_address) as u64 & ADDRESS_BITS == 0)
}

impl LoadedFile {
    /// Not by `dladdr`, whose lock a thread holds while its library's destructor waits for another.
    pub fn at(address: usize) -> Option<Self> {
        let mut found = None;
        each_image(&mut |info, segments| {
            let bias = info.dlpi_addr as usize;
            let holds = |segment: &Segment| {
                let offset = address.wrapping_sub(bias).wrapping_sub(segment.p_vaddr as usize);
                segment.p_type == libc::PT_LOAD && offset < segment.p_memsz as usize
            };
            if !segments.iter().any(holds) {
                return ControlFlow::Continue(());
            }
            let notes = segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE);
            // SAFETY: the linker gives a C string, and notes that are loaded. Both stay so
            // while it calls back.
            found = Some(unsafe {
                let name = OsStr::from_bytes(CStr::from_ptr(info.dlpi_name).to_bytes()).into();
                let build_id = notes.filter(|note| is_loaded(note, segments)).find_map(|note| {
                    let start = bias.wrapping_add(note.p_vaddr as usize) as *const u8;
                    build_id(std::slice::from_raw_parts(start, note.p_memsz as usize))
                });
                Self { name, bias, build_id }
            });
            ControlFlow::Break(())
        });
        found
    }
}

#[cfg(target_pointer_width = "64")]
pub(super) type Segment = libc::Elf64_Phdr;
#[cfg(target_pointer_width = "32")]
pub(super) type Segment = libc::Elf32_Phdr;

type ImageVisitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info, &[Segment]) -> ControlFlow<()>;

pub(super) fn each_image(mut visit: ImageVisitor<'_>) {
    extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the description is the linker's, and the closure the one given below.
        unsafe {
            let segments = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (*visit.cast::<ImageVisitor<'_>>())(&*info, segments).is_break().into()
        }
    }
    // SAFETY: the closure outlives the iteration.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

/// Tools that edit a linked file can leave a segment of notes pointing nowhere.
fn is_loaded(part: &Segment, segments: &[Segment]) -> bool {
    let end = |segment: &Segment| segment.p_vaddr.saturating_add(segment.p_memsz);
    let mut loaded = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
    loaded.any(|whole| whole.p_vaddr <= part.p_vaddr && end(part) <= end(whole))
}

fn build_id(mut notes: &[u8]) -> Option<String> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let mut word = || Some(u32::from_ne_bytes(notes.split_off(..4)?.try_into().ok()?) as usize);
        let (name_len, len, kind) = (word()?, word()?, word()?);
        let name = notes.split_off(..name_len.checked_next_multiple_of(4)?)?;
        let contents = notes.split_off(..len.checked_next_multiple_of(4)?)?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return Some(cltape_format::hex(&contents[..len]));
        }
    }
}
