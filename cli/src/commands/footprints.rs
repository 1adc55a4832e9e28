//! `cltape size-kernels`, the child in which `analyze` runs libclang.

use std::io;

use cltape_process::child::own_command;
use cltape_source::Compiler;

/// libclang, behind this very program.
pub fn compiler() -> io::Result<Compiler> {
    own_command("size-kernels").map(Compiler::new)
}
