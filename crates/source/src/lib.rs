//! What OpenCL C source includes, and what libclang says about it.
//!
//! - While a program is recorded, [`serve_includes`] collects the files that its source includes.
//! - [`Unit::relocate`] makes that source buildable again, anywhere.
//! - [`Compiler::footprints`] sizes the private memory of its kernels, and finds what their
//!   pointers point to and which they write through. [`Inspector`] does so for the builds of a
//!   trace.
//! - [`Inspector::portability`] compiles a source as another device would.
//! - [`Compiler::syntax`] preprocesses a source, and gives its syntax tree.
//! - [`LocalSizes`] says whether a kernel can depend on its local size.
//!
//! libclang can crash or hang on what it is given, so only [`serve_footprints`] loads it, and that
//! is meant to be all that a child process does.

mod clang;
mod compiler;
mod device_macros;
mod directive;
mod discovery;
mod error;
mod footprint;
mod inspector;
mod installation;
mod local_size;
pub mod options;
mod portability;
mod preprocessing;
mod pruning;
pub mod syntax;
mod sys;
mod target;
mod unit;
mod virtual_files;

pub use compiler::{Compiler, CompilerLimits, serve_footprints};
pub use device_macros::{MacroProbe, macro_assertions};
pub use discovery::serve_includes;
pub use error::Error;
pub use footprint::{Atomics, KernelFootprint, Location, Unknown, Usage, Variable};
pub use footprint::{Direction, NumberRole, NumberUse, Switch, Touch};
pub use inspector::{Inspector, NO_SOURCE};
pub use installation::Installation;
pub use local_size::{DeviceProgram, LocalSizes};
pub use portability::{CompileError, Portability};
pub use preprocessing::DeviceMacros;
pub use target::Target;
pub use unit::{InvalidUnit, Relocated, Unit, check_header_names};

/// What people are told the program's own source is called, as it has no file name.
pub const SOURCE_LABEL: &str = "<source>";

/// How the source begins that a redacted trace has in place of the program's.
pub const STAND_IN_MARK: &str = "// Stand-ins for kernels that were left out.";
