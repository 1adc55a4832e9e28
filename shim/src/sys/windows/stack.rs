//! The calling thread's stack, and the modules that its frames belong to.

use std::ptr::null_mut;

use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, RtlCaptureContext, RtlLookupFunctionEntry, RtlVirtualUnwind, UNW_FLAG_NHANDLER,
};

use super::loader::{base_of, library_at};
use crate::sys::{Frame, LoadedFile};

/// Up to `limit` frames whose slots lie above `anchor`, innermost first. `anchor` is the address
/// of a variable of a caller.
pub fn frames_above(anchor: usize, limit: usize) -> Vec<Frame> {
    /// The system needs more alignment than the declaration has.
    #[derive(Default)]
    #[repr(align(16))]
    struct Registers(CONTEXT);

    let (Registers(context), mut frames) = (&mut Registers::default(), Vec::with_capacity(limit));
    // SAFETY: it is an aligned place for the result.
    unsafe { RtlCaptureContext(context) };
    // SAFETY: the frames that the context describes are live until this function returns.
    while frames.len() < limit && unsafe { unwind(context) } {
        let slot = context.Rsp as usize - size_of::<usize>();
        if slot > anchor {
            frames.push(Frame { return_address: context.Rip as usize, slot });
        }
    }
    frames
}

/// Makes the context its caller's. Code that has no unwind table ends the stack.
///
/// # Safety
/// The context must be of a live frame of the calling thread.
unsafe fn unwind(context: &mut CONTEXT) -> bool {
    let (at, depth, mut base) = (context.Rip, context.Rsp, 0);
    // SAFETY: the entry is the one for this address, and the caller vouches for the stack.
    unsafe {
        let entry = RtlLookupFunctionEntry(at, &raw mut base, null_mut());
        if entry.is_null() {
            return false;
        }
        let (data, frame) = (&mut null_mut(), &mut 0);
        RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, at, entry, context, data, frame, null_mut());
    }
    context.Rip != 0 && context.Rsp > depth
}

impl LoadedFile {
    /// No build id is taken, so the file's age has to tell whether it is still the same.
    pub fn at(address: usize) -> Option<Self> {
        Some(Self { name: library_at(address as _)?, bias: base_of(address)?, build_id: None })
    }
}
