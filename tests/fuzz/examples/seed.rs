//! `seed FOLDER TRACE…` writes the fuzzers' first inputs into `FOLDER/reader` and `FOLDER/rules`.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut paths = env::args_os().skip(1).map(PathBuf::from);
    let folder = paths.next().ok_or(io::ErrorKind::InvalidInput)?;
    for (index, trace) in paths.enumerate() {
        for (target, seed) in ["reader", "rules"].iter().zip(cltape_fuzz::seeds_of(&trace)) {
            fs::create_dir_all(folder.join(target))?;
            fs::write(folder.join(target).join(format!("seed-{index}")), seed)?;
        }
    }
    Ok(())
}
