//! Arrays in NumPy's `.npy` format.
//!
//! The libraries for it bring a parser generator and a C compiler into the build, to read what
//! cltape only writes.

use cltape_model::{Element, Field, Scalar};

/// A file with `bytes` as elements in this shape. A vector's numbers are one more axis, and a
/// struct's fields keep their names.
pub fn encode(bytes: &[u8], element: &Element, shape: &[u64]) -> Vec<u8> {
    let (mut shape, mut used) = (shape.to_vec(), element.size);
    let described = match (&element.fields[..], &element.names[..]) {
        (&[Field { scalar, count, .. }], []) => {
            shape.extend((count > 1).then_some(count));
            used = count * scalar.size();
            type_code(scalar)
        }
        _ => record_type(element),
    };
    let shape: String = shape.iter().map(|extent| format!("{extent},")).collect();
    let mut file =
        header(&format!("{{'descr': {described}, 'fortran_order': False, 'shape': ({shape}), }}"));
    for element in bytes.chunks_exact(element.size as usize) {
        file.extend_from_slice(&element[..used as usize]);
    }
    file
}

/// A Python dictionary, padded so that the data is aligned. Version 2 is for a long one.
fn header(dictionary: &str) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY";
    let (version, length_bytes) = if dictionary.len() < 60_000 { (1, 2) } else { (2, 4) };
    let before = MAGIC.len() + 2 + length_bytes;
    let length = (before + dictionary.len() + 1).next_multiple_of(64) - before;
    let padding = " ".repeat(length - dictionary.len() - 1) + "\n";
    let length = &length.to_le_bytes()[..length_bytes];
    [MAGIC, &[version, 0], length, dictionary.as_bytes(), padding.as_bytes()].concat()
}

fn type_code(scalar: Scalar) -> String {
    let kind = match scalar {
        Scalar::Signed(_) => 'i',
        Scalar::Unsigned(_) => 'u',
        Scalar::Float(_) => 'f',
    };
    format!("'<{kind}{}'", scalar.size())
}

/// Padding is a field without a name.
fn record_type(element: &Element) -> String {
    let padding = |bytes| if bytes > 0 { format!("('', '|V{bytes}'), ") } else { String::new() };
    let (mut text, mut end) = ("[".to_owned(), 0);
    for (&Field { offset, scalar, count }, name) in element.fields.iter().zip(&element.names) {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".[]".contains(c), "_");
        let shape = if count > 1 { format!(", ({count},)") } else { String::new() };
        text += &format!("{}('{name}', {}{shape}), ", padding(offset - end), type_code(scalar));
        end = offset + count * scalar.size();
    }
    text + &padding(element.size - end) + "]"
}
