//! The OpenCL API as data: each function's parameters, and what they mean.

pub mod abi;
mod action;
mod arg;
mod kind;
pub mod names;
mod origin;
mod table;

use std::fmt;

use opencl_sys::{CL_BUILD_PROGRAM_FAILURE, CL_COMPILE_PROGRAM_FAILURE, CL_LINK_PROGRAM_FAILURE};

pub use action::{Action, Heap, Place, Work};
pub use arg::Arg;
pub use kind::{Flags, Kind, Notification, ObjectType, Returns};
pub use origin::{Origin, Version};

/// The most parameters that any function has.
pub const MAX_PARAMS: usize = 16;

/// A function, by its permanent id. It may be one that only a later version knows.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function(pub u16);

/// One row of the API table.
#[derive(Debug)]
pub struct Spec {
    pub name: &'static str,
    pub origin: Origin,
    pub params: &'static [Param],
    pub returns: Returns,
    pub action: Action,
    /// Whether loaders export it, rather than hand it out on request.
    pub exported: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Param {
    pub name: Arg,
    pub kind: Kind,
}

const UNKNOWN: Spec = Spec {
    name: "(unknown function)",
    origin: Origin::V1_0,
    params: &[],
    returns: Returns::Status,
    action: Action::Unknown,
    exported: false,
};

/// A row's name without the suffix that tells its signatures apart.
const fn symbol(row: &'static str) -> &'static str {
    let mut end = 0;
    while end < row.len() && row.as_bytes()[end] != b'_' {
        end += 1;
    }
    row.split_at(end).0
}

macro_rules! define_functions {
    ($($section:ident { $(
        $id:literal $origin:ident $name:ident($($param:ident: $kind:ident $(($($detail:expr),*))?),*)
            -> $returns:ident $(($returned:expr))? = $action:expr;
    )* })*) => {
        #[allow(non_upper_case_globals)]
        impl Function {
            $($(pub const $name: Self = Self($id);)*)*

            /// Every function that this version knows.
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            const fn row(self) -> &'static Spec {
                use {Action::*, Arg::*, Flags::*, Heap::*, Notification::*};
                use {ObjectType::*, Place::*, Work::*};
                match self.0 {
                    $($($id => &const { Spec {
                        name: symbol(stringify!($name)),
                        origin: Origin::$origin,
                        params: &[$(Param { name: $param, kind: Kind::$kind $(($($detail),*))? }),*],
                        returns: Returns::$returns $(($returned))?,
                        action: $action,
                        exported: matches!(stringify!($section).as_bytes(), b"loader"),
                    }},)*)*
                    _ => &UNKNOWN,
                }
            }
        }
    };
}
crate::api_table!(define_functions);

/// A row by its id, with the position of each parameter's name. Readers ask for these several
/// times a call, and a table answers without a branch.
#[derive(Clone, Copy)]
struct IndexedSpec {
    spec: &'static Spec,
    positions: [u8; Arg::COUNT],
}

const ABSENT: u8 = u8::MAX;
/// Ids count from 1 without gaps, so the first entry serves every function that is not known.
///
/// A `const` would be copied into each unit of compilation, and every copy relocated at each start.
static ENTRIES: [IndexedSpec; Function::ALL.len() + 1] = {
    let mut entries = [IndexedSpec { spec: &UNKNOWN, positions: [ABSENT; _] }; _];
    let mut row = 0;
    while row < Function::ALL.len() {
        let function = Function::ALL[row];
        let (entry, mut index) = (&mut entries[function.0 as usize], 0);
        entry.spec = function.row();
        while index < entry.spec.params.len() {
            entry.positions[entry.spec.params[index].name as usize] = index as u8;
            index += 1;
        }
        row += 1;
    }
    entries
};

impl Function {
    #[inline(always)]
    const fn entry(self) -> &'static IndexedSpec {
        &ENTRIES[if (self.0 as usize) < ENTRIES.len() { self.0 as usize } else { 0 }]
    }

    #[inline(always)]
    pub const fn spec(self) -> &'static Spec {
        self.entry().spec
    }

    pub fn name(self) -> &'static str {
        self.spec().name
    }

    #[inline(always)]
    pub fn position(self, arg: Arg) -> Option<usize> {
        Some(self.entry().positions[arg as usize]).filter(|&at| at != ABSENT).map(usize::from)
    }

    /// The row for the function called `name`, in a driver whose `cl_khr_command_buffer` has
    /// this revision. Revision 0.9.5 added a parameter to most of that extension's functions.
    /// Updates of launches had another signature before it too, which has no row.
    pub fn named(name: &str, command_buffers: impl FnOnce() -> Option<u32>) -> Option<Self> {
        const WITH_PROPERTIES: u32 = (9 << 12) | 5;
        let mut rows = Self::ALL.iter().copied().filter(|function| function.name() == name);
        match (rows.next(), rows.next()) {
            (current, None) if current != Some(Self::clUpdateMutableCommandsKHR) => current,
            (current, early) => command_buffers()
                .and_then(|revision| if revision < WITH_PROPERTIES { early } else { current }),
        }
    }
}

/// Whether the name of an extension's function says that it is a question, which changes nothing.
/// One that hands out a pointer lets the program reach memory that no trace follows.
pub fn is_query(name: &str) -> bool {
    (name.starts_with("clGet") || name.starts_with("clIcdGet")) && !name.contains("Pointer")
}

/// Whether a status says that the compiler ran, and rejected the code.
pub fn is_compiler_error(status: i32) -> bool {
    [CL_BUILD_PROGRAM_FAILURE, CL_COMPILE_PROGRAM_FAILURE, CL_LINK_PROGRAM_FAILURE]
        .contains(&status)
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opencl_3_1_has_115_core_functions() {
        let core = Function::ALL.iter().filter(|f| f.spec().origin.core_version().is_some());
        assert_eq!(core.count(), 115);
    }

    #[test]
    fn rows_name_only_their_own_parameters() {
        for &function in Function::ALL {
            let params = function.spec().params;
            assert!(params.len() <= MAX_PARAMS, "{function}");
            for (index, param) in params.iter().enumerate() {
                assert_eq!(function.position(param.name), Some(index), "{function} repeats a name");
                if let Some(counter) = param.kind.counted_by() {
                    assert!(function.position(counter).is_some(), "{function} lacks {counter:?}");
                }
            }
        }
    }

    #[test]
    fn the_command_buffer_revision_chooses_the_signature() {
        let named = |revision| Function::named("clCommandCopyBufferKHR", || revision);
        assert_eq!(named(Some(9 << 12)), Some(Function::clCommandCopyBufferKHR_early));
        assert_eq!(named(Some((9 << 12) | 5)), Some(Function::clCommandCopyBufferKHR));
        assert_eq!(named(None), None);
    }
}
