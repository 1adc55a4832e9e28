//! What the shim knows about the calling thread.
//!
//! Nothing here has a Rust destructor: programs call OpenCL from thread-local destructors and
//! from exit handlers, when such values would be gone.

use std::cell::Cell;

use cltape_format::write::Lane;

use crate::sys;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inside {
    /// The program's own code, callbacks included. Only its calls are recorded.
    Program,
    /// A call of the program. Loaders and drivers come back through the shim from there.
    Call,
    /// A call that the shim makes for itself.
    OwnCall,
}

thread_local! {
    static INSIDE: Cell<Inside> = const { Cell::new(Inside::Program) };
    /// Empty while a record is being written, and while an upload has borrowed it.
    pub static LANE: Cell<Option<&'static mut Lane>> = const { Cell::new(None) };
    static SYSTEM_ID: Cell<u64> = const { Cell::new(0) };
}

/// The system's id of the thread, without a system call each time.
pub fn system_id() -> u64 {
    if SYSTEM_ID.get() == 0 {
        SYSTEM_ID.set(sys::thread_id());
    }
    SYSTEM_ID.get()
}

/// For the thread of a forked child.
pub fn forget_parent() {
    LANE.take();
    SYSTEM_ID.take();
}

/// Restores the thread's former state when dropped.
#[derive(Debug)]
pub struct InsideGuard {
    pub came_from: Inside,
}

#[inline(always)]
pub fn enter(inside: Inside) -> InsideGuard {
    InsideGuard { came_from: INSIDE.replace(inside) }
}

impl Drop for InsideGuard {
    #[inline(always)]
    fn drop(&mut self) {
        INSIDE.set(self.came_from);
    }
}
