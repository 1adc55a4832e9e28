//! The three ways in, for every row of the API table: an export, a slot in the layer's dispatch
//! table, and an address that the program looked up.

use std::sync::atomic::{AtomicUsize, Ordering};

use cltape_format::api::Function;
use cltape_format::api::abi::{EntryPoint, Word};
use cltape_format::{api_table, c_type};

use crate::intercept::intercept;
use crate::route::Route;

/// Each driver has its own address for a function, and a C function pointer carries no state, so
/// each needs a stand-in of its own. Further drivers' functions count as unknown.
const DRIVERS: usize = 4;

/// Defines a C function with a row's signature, which passes its arguments on as words.
macro_rules! entry_point {
    ([$($head:tt)*] $name:ident($($param:ident: $kind:ident),*) -> $returns:ident,
     $route:expr, $next:expr) => {
        $($head)*($($param: c_type!($kind)),*) -> c_type!($returns) {
            let (route, words) = ($route, &mut [$($param.into_word()),*]);
            // SAFETY: the words are the program's arguments to this very function.
            Word::from_word(unsafe { intercept(Function::$name, route, $next, words) })
        }
    };
}

macro_rules! define_exports_and_layer {
    (loader { $(
        $id:literal $origin:ident $name:ident($($param:ident: $kind:ident $(($($detail:expr),*))?),*)
            -> $returns:ident $(($returned:expr))? = $action:expr;
    )* } lookup $rows:tt) => {
        $(entry_point! {
            [#[unsafe(no_mangle)] unsafe extern "system-unwind" fn $name]
            $name($($param: $kind),*) -> $returns,
            Route::Export, Route::Export.entry_point(Function::$name)
        })*

        $(crate::sys::version_export!($name, $origin);)*

        /// The address for the function's slot in the layer's dispatch table.
        pub fn for_layer(function: Function) -> usize {
            match function {
                $(Function::$name => {
                    entry_point! {
                        [unsafe extern "system-unwind" fn in_layer]
                        $name($($param: $kind),*) -> $returns,
                        Route::Layer, Route::Layer.entry_point(Function::$name)
                    }
                    in_layer as *const () as usize
                })*
                _ => 0,
            }
        }
    };
}
api_table!(define_exports_and_layer);

macro_rules! define_stand_ins {
    ($($section:ident { $(
        $id:literal $origin:ident $name:ident($($param:ident: $kind:ident $(($($detail:expr),*))?),*)
            -> $returns:ident $(($returned:expr))? = $action:expr;
    )* })*) => {
        /// An address that records a call and passes it on to `real`.
        pub fn stand_in(function: Function, real: usize) -> Option<usize> {
            match function {
                $($(Function::$name => {
                    static REAL: [AtomicUsize; DRIVERS] = [const { AtomicUsize::new(0) }; _];
                    entry_point! {
                        [unsafe extern "system-unwind" fn of<const DRIVER: usize>]
                        $name($($param: $kind),*) -> $returns,
                        Route::in_use(), EntryPoint::new(REAL[DRIVER].load(Ordering::Acquire))
                    }
                    let stand_ins: [*const (); DRIVERS] =
                        [of::<0> as _, of::<1> as _, of::<2> as _, of::<3> as _];
                    Some(stand_ins[claim(&REAL, real)?] as usize)
                })*)*
                _ => None,
            }
        }
    };
}
api_table!(define_stand_ins);

/// The index of the slot that holds `real`, which gets a free one if it has none.
fn claim(slots: &[AtomicUsize], real: usize) -> Option<usize> {
    slots.iter().position(|slot| {
        let before = slot.compare_exchange(0, real, Ordering::AcqRel, Ordering::Acquire);
        before.is_ok() || before == Err(real)
    })
}
