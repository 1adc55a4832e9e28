//! Finds the files that a build's compiler reads, while they still exist.
//!
//! A header that the host shares with its kernels may lead to files that must not leave the
//! machine. So the source's directives are evaluated, with the macros of each device's driver.

mod bundle;
mod condition;
pub(crate) mod driver;
mod macros;
mod preprocessor;

use std::io::{self, Read, Write};

use cltape_format::includes::{IncludeRequest, Includes};
use serde_bytes::ByteBuf;

use bundle::Bundle;
use preprocessor::Preprocessor;

/// Reads a [`IncludeRequest`] from `input`, and writes its [`Includes`] to `output`, both as MessagePack
/// with named fields. Relative paths start at the working folder.
///
/// Directives that ask for a named header are not listed. Each `-include` becomes a directive of
/// no length at the source's start.
///
/// This reads whatever the source names, so it is for the user's own programs and never for a
/// trace. Trouble with the source or its files becomes a gap.
pub fn serve_includes(input: impl Read, mut output: impl Write) -> io::Result<()> {
    let request = rmp_serde::from_read(input).map_err(io::Error::other)?;
    output.write_all(&rmp_serde::to_vec_named(&discover(&request)).map_err(io::Error::other)?)?;
    output.flush()
}

fn discover(request: &IncludeRequest) -> Includes<ByteBuf> {
    let mut bundle = Bundle::default();
    for device in &request.devices {
        Preprocessor::run(request, device, &mut bundle);
    }
    bundle.finish()
}
