//! `cltape shim-path`

use std::io::{self, Write};

use cltape_record::{Shim, advice};

/// Print the path of the recording library, to load it by hand
#[derive(Debug, clap::Args)]
#[command(after_help = advice::BY_HAND)]
pub struct Args {}

pub fn run() -> anyhow::Result<()> {
    let path = Shim::unpack(crate::RECORDER)?.library();
    io::stdout().write_all(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    Ok(())
}
