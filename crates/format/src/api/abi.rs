//! Calls with their arguments as plain words, which is how the shim and the replayer hold them.

use std::ffi::c_void;
use std::mem::{offset_of, transmute};
use std::ptr::NonNull;

use opencl_sys::cl_icd::cl_icd_dispatch;

use super::Function;

/// The C type of a parameter or result of the given kind.
#[macro_export]
macro_rules! c_type {
    (Uint) => {
        u32
    };
    (Bool) => {
        u32
    };
    (Enum) => {
        u32
    };
    (Int) => {
        i32
    };
    (Status) => {
        i32
    };
    (Bits) => {
        u64
    };
    (Void) => {
        ()
    };
    ($pointer_sized:ident) => {
        usize
    };
}

/// A C value that fits a 64-bit word. Signed values are sign-extended.
pub trait Word {
    fn from_word(word: u64) -> Self;
    fn into_word(self) -> u64;
}

macro_rules! integer_words {
    ($($integer:ty)*) => {$(
        impl Word for $integer {
            #[inline(always)]
            fn from_word(word: u64) -> Self {
                word as Self
            }

            #[inline(always)]
            fn into_word(self) -> u64 {
                self as u64
            }
        }
    )*};
}
integer_words!(u32 i32 u64 usize);

impl Word for () {
    fn from_word(_: u64) {}

    fn into_word(self) -> u64 {
        0
    }
}

/// The word for a pointer that a driver will use.
#[inline(always)]
pub fn word<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

/// The address of an OpenCL function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EntryPoint(pub NonNull<c_void>);

// SAFETY: it points to code, which any thread may call.
unsafe impl Send for EntryPoint {}
// SAFETY: as above.
unsafe impl Sync for EntryPoint {}

impl EntryPoint {
    pub fn new(address: usize) -> Option<Self> {
        NonNull::new(std::ptr::with_exposed_provenance_mut(address)).map(Self)
    }
}

macro_rules! define_invoke {
    ($($section:ident { $(
        $id:literal $origin:ident $name:ident($($param:ident: $kind:ident $(($($detail:expr),*))?),*)
            -> $returns:ident $(($returned:expr))? = $action:expr;
    )* })*) => {
        impl Function {
            /// Calls `entry` with one word for each parameter.
            ///
            /// # Safety
            /// `entry` must be this function, and the words must be arguments that it may get.
            #[inline(always)]
            #[allow(clippy::unused_unit)]
            pub unsafe fn invoke(self, entry: EntryPoint, words: &[u64]) -> u64 {
                match (self.0, words) {
                    $($(($id, &[$($param),*]) => {
                        type Signature =
                            unsafe extern "system-unwind" fn($(c_type!($kind)),*) -> c_type!($returns);
                        // SAFETY: the caller vouches for the function and its arguments.
                        unsafe {
                            let function = transmute::<NonNull<c_void>, Signature>(entry.0);
                            function($(Word::from_word($param)),*).into_word()
                        }
                    })*)*
                    _ => panic!("{self} does not take {} arguments", words.len()),
                }
            }
        }
    };
}
crate::api_table!(define_invoke);

/// The number of slots in a loader's dispatch table.
pub const DISPATCH_SLOTS: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();

macro_rules! define_slots {
    (loader { $(
        $id:literal $origin:ident $name:ident $params:tt
            -> $returns:ident $(($returned:expr))? = $action:expr;
    )* } lookup $rows:tt) => {
        impl Function {
            /// The function's index in a loader's dispatch table.
            #[inline(always)]
            pub const fn dispatch_slot(self) -> Option<usize> {
                match self.0 {
                    $($id => Some(offset_of!(cl_icd_dispatch, $name) / size_of::<usize>()),)*
                    _ => None,
                }
            }
        }
    };
}
crate::api_table!(define_slots);
