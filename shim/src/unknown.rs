//! Extension functions that the API table lacks.
//!
//! Their arguments cannot be recorded, but that they were called must be: such a trace no longer
//! tells the whole run. The program gets the address of a trampoline, which notes the call and
//! jumps on with all argument registers and the stack as they were. So it serves any signature.

use std::sync::OnceLock;

use cltape_format::facts::UnknownFunction;
use cltape_format::record::Fact;

use crate::route::Route;
use crate::session::{self, Session};
use crate::thread::{self, Inside};

/// The slot of each trampoline, with the name and the address of its function.
static SLOTS: [OnceLock<(String, usize)>; SIDE * SIDE] = [const { OnceLock::new() }; _];
const SIDE: usize = 16;

/// An address that notes each call and passes it on to `real`. `None` where all are taken, or the
/// processor has none; readers then say that calls may be missing.
pub fn trampoline(session: &Session, name: &str, real: usize) -> Option<usize> {
    let is_its_slot = |slot: &OnceLock<(String, usize)>| {
        let (own_name, own_address) = slot.get_or_init(|| (name.to_owned(), real));
        own_name == name && *own_address == real
    };
    let address = code::address(SLOTS.iter().position(is_its_slot)?)?;
    session.note(Fact::UnknownFunction(UnknownFunction { name: name.to_owned(), called: false }));
    Some(address)
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod code {
    use std::arch::naked_asm;

    use super::*;

    /// Returns the address to go on to.
    fn note_call(slot: usize) -> usize {
        let (name, real) = SLOTS[slot].get().expect("a trampoline is handed out with its slot");
        let scope = thread::enter(Inside::Call);
        if scope.came_from == Inside::Program
            && let Some(session) = session::for_call(Route::in_use())
        {
            session.guarded(|| {
                let name = name.clone();
                session.note(Fact::UnknownFunction(UnknownFunction { name, called: true }));
                session.sync();
            });
        }
        *real
    }

    /// `$function::<…, N>` for each `N` below [`SIDE`].
    macro_rules! instances {
        ($function:ident $($row:ident)?) => {
            instances!($function [$($row,)?] 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
        };
        ($function:ident [] $($n:literal)*) => { [$($function::<$n>),*] };
        ($function:ident [$row:ident,] $($n:literal)*) => { [$($function::<$row, $n>),*] };
    }

    pub fn address(slot: usize) -> Option<usize> {
        fn in_row<const ROW: usize>(column: usize) -> usize {
            let row: [unsafe extern "C" fn(); SIDE] = instances!(enter ROW);
            row[column] as usize
        }
        let rows: [fn(usize) -> usize; SIDE] = instances!(in_row);
        Some(rows.get(slot / SIDE)?(slot % SIDE))
    }

    #[cfg(target_arch = "x86_64")]
    #[unsafe(naked)]
    unsafe extern "C" fn enter<const ROW: usize, const COLUMN: usize>() {
        naked_asm!("endbr64", "mov r11d, {}", "jmp {}", const ROW * SIDE + COLUMN, sym forward)
    }

    /// Takes the slot in `r11`. Windows's convention leaves `rdi`, `rsi` and the vector registers
    /// from `xmm6` on to the callee to preserve, so one body serves both systems.
    #[cfg(target_arch = "x86_64")]
    #[unsafe(naked)]
    unsafe extern "C" fn forward() {
        extern "win64" fn note(slot: usize) -> usize {
            note_call(slot)
        }
        naked_asm!(
            "push rax; push rcx; push rdx; push r8; push r9",
            // The callee's 32 bytes and six vectors. The stack is now aligned to 16.
            "sub rsp, 128",
            "movaps [rsp + 32], xmm0; movaps [rsp + 48], xmm1; movaps [rsp + 64], xmm2",
            "movaps [rsp + 80], xmm3; movaps [rsp + 96], xmm4; movaps [rsp + 112], xmm5",
            "mov ecx, r11d",
            "call {}",
            "mov r11, rax",
            "movaps xmm0, [rsp + 32]; movaps xmm1, [rsp + 48]; movaps xmm2, [rsp + 64]",
            "movaps xmm3, [rsp + 80]; movaps xmm4, [rsp + 96]; movaps xmm5, [rsp + 112]",
            "add rsp, 128",
            "pop r9; pop r8; pop rdx; pop rcx; pop rax",
            "jmp r11",
            sym note,
        )
    }

    #[cfg(target_arch = "aarch64")]
    #[unsafe(naked)]
    unsafe extern "C" fn enter<const ROW: usize, const COLUMN: usize>() {
        // `hint #34` is `bti c`. A linker's veneer may use `x16` and `x17`, but not `x9`.
        naked_asm!("hint #34", "mov x9, #{}", "b {}", const ROW * SIDE + COLUMN, sym forward)
    }

    /// Takes the slot in `x9`.
    #[cfg(target_arch = "aarch64")]
    #[unsafe(naked)]
    unsafe extern "C" fn forward() {
        extern "C" fn note(slot: usize) -> usize {
            note_call(slot)
        }
        naked_asm!(
            "stp x8, x30, [sp, #-208]!",
            "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]",
            "stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]",
            "stp q0, q1, [sp, #80]; stp q2, q3, [sp, #112]",
            "stp q4, q5, [sp, #144]; stp q6, q7, [sp, #176]",
            "mov x0, x9",
            "bl {}",
            "mov x16, x0",
            "ldp q0, q1, [sp, #80]; ldp q2, q3, [sp, #112]",
            "ldp q4, q5, [sp, #144]; ldp q6, q7, [sp, #176]",
            "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]",
            "ldp x4, x5, [sp, #48]; ldp x6, x7, [sp, #64]",
            "ldp x8, x30, [sp], #208",
            "br x16",
            sym note,
        )
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod code {
    pub fn address(_slot: usize) -> Option<usize> {
        None
    }
}
