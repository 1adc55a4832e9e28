//! Writes read-backs as NumPy's `.npy` files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use cltape_compare::{Types, npy};
use cltape_format::read::Trace;
use cltape_model::{Element, Scalar};

use crate::job::Piece;
use crate::read_backs::{ReadBack, for_each_kept};
use crate::run::Run;

/// Whether a saved read-back could have this name.
pub fn is_read_back_name(name: &str) -> bool {
    let numbers = name.strip_prefix("call-").and_then(|rest| rest.strip_suffix(".npy"));
    numbers.is_some_and(|numbers| numbers.split("-buffer-").all(|it| it.parse::<u64>().is_ok()))
}

/// Returns how many files were written. They are named by numbers alone, never by a trace's text.
pub fn save(folder: &Path, trace: &Trace, run: &Run, types: &Types<'_>) -> io::Result<u64> {
    fs::create_dir_all(folder)?;
    let (mut saved, mut result) = (0, Ok(()));
    for_each_kept(trace, run, types, |ReadBack { piece, number, shape, .. }| {
        let name = match (piece, shape.allocation) {
            (Piece::Snapshot(_), Some(buffer)) => {
                format!("call-{number:06}-buffer-{buffer:06}.npy")
            }
            _ => format!("call-{number:06}.npy"),
        };
        if let Some(bytes) = run.read(piece).filter(|_| result.is_ok()) {
            result = bytes.map_err(io::Error::other).and_then(|bytes| {
                let scalar = shape.scalar(bytes.len() as u64).unwrap_or(Scalar::Unsigned(1));
                // An earlier file may have other names, under which it stays as it is.
                fs::remove_file(folder.join(&name)).ok();
                let shape = [bytes.len() as u64 / scalar.size()];
                let array = npy::encode(&bytes, &Element::of(scalar), &shape);
                File::create_new(folder.join(name))?.write_all(&array)
            });
            saved += 1;
        }
    });
    result.map(|()| saved)
}
