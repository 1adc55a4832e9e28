//! Writes read-backs as NumPy's `.npy` files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use cltape_format::read::Trace;
use cltape_source::Scalar;

use crate::compare::Types;
use crate::job::Piece;
use crate::read_backs::{ReadBack, for_each_kept};
use crate::run::Run;

/// Returns how many files were written. They are named by numbers alone, never by a trace's text.
pub fn save(folder: &Path, trace: &Trace, run: &Run, types: &mut Types<'_>) -> io::Result<u64> {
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
                let mut file = File::create(folder.join(name))?;
                file.write_all(&header(scalar, bytes.len() as u64))?;
                file.write_all(&bytes)
            });
            saved += 1;
        }
    });
    result.map(|()| saved)
}

/// Version 1.0 of the format: a Python dictionary, padded so that the data is aligned.
fn header(scalar: Scalar, bytes: u64) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let kind = match scalar {
        Scalar::Signed(_) => 'i',
        Scalar::Unsigned(_) => 'u',
        Scalar::Float(_) => 'f',
    };
    let (size, count) = (scalar.size(), bytes / scalar.size());
    let fields =
        format!("{{'descr': '<{kind}{size}', 'fortran_order': False, 'shape': ({count},), }}");
    let before = MAGIC.len() + size_of::<u16>();
    let width = (before + fields.len() + 1).next_multiple_of(64) - before - 1;
    let text = format!("{fields:width$}\n");
    [MAGIC, &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
}
