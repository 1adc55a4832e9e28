//! Keeps Valgrind's Memcheck from blaming the recorder for bytes that a program never wrote.
//!
//! Programs read such bytes back and upload them, and the trace must hold them. The program's own
//! memory stays undefined, so that its own faults are still found.

const MAKE_MEM_DEFINED: usize = 0x4d43_0002;
const CHANGE_ERR_DISABLEMENT: usize = 0x1801;

/// The same number, which may be tested even if it was worked out from such bytes.
#[inline(always)]
pub(crate) fn defined(mut number: u128) -> u128 {
    request([MAKE_MEM_DEFINED, (&raw mut number).expose_provenance(), size_of::<u128>(), 0, 0, 0]);
    number
}

/// For a system call that is handed such bytes.
pub(crate) fn unreported<T>(work: impl FnOnce() -> T) -> T {
    request([CHANGE_ERR_DISABLEMENT, 1, 0, 0, 0, 0]);
    let result = work();
    request([CHANGE_ERR_DISABLEMENT, usize::MAX, 0, 0, 0, 0]);
    result
}

/// Valgrind knows these instructions, which on a real processor change nothing.
#[inline(always)]
fn request(_arguments: [usize; 6]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the rotations add up to two whole turns, and Valgrind answers in `rdx` alone.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") _arguments.as_ptr(),
            inout("rdx") 0_usize => _,
            options(nostack),
        );
    }
}
