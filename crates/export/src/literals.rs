//! Bytes as the numbers that they are, in literals.

use cltape_model::{Element, Number, Scalar};

use crate::code::{Code, Hole, code};

/// The one kind of number in an element.
pub fn scalar_of(element: &Element) -> Option<Scalar> {
    let [field] = element.fields[..] else { return None };
    Some(field.scalar)
}

/// The C type and the values of some bytes. They come as words where `scalar` is unknown, does not
/// divide them, or would have to spell a NaN other than C's own.
pub fn numbers(bytes: &[u8], scalar: Option<Scalar>) -> (Scalar, Vec<Code>) {
    let all = |scalar: Scalar| {
        let divides = (bytes.len() as u64).is_multiple_of(scalar.size());
        let chunks = divides.then(|| bytes.chunks(scalar.size() as usize))?;
        Some((scalar, chunks.map(|bytes| number(bytes, scalar)).collect::<Option<_>>()?))
    };
    scalar.and_then(all).unwrap_or_else(|| {
        let size = [4, 2].into_iter().find(|size| bytes.len().is_multiple_of(*size)).unwrap_or(1);
        let word = Scalar::Unsigned(size as u8);
        (word, bytes.chunks(size).map(|it| Hole::Hex.with(Number::at(it, 0, word).bits)).collect())
    })
}

/// A compound literal that holds the bytes.
pub fn array(bytes: &[u8], scalar: Option<Scalar>) -> Code {
    let (scalar, values) = numbers(bytes, scalar);
    Code::array(&format!("cl_{scalar}"), values)
}

fn number(bytes: &[u8], scalar: Scalar) -> Option<Code> {
    let number @ Number { bits, .. } = Number::at(bytes, 0, scalar);
    Some(match scalar {
        _ if scalar.size() > 8 => return None,
        Scalar::Signed(_) => Hole::Signed.with(number.rank() as u64),
        Scalar::Unsigned(_) | Scalar::Float(2) => Hole::Unsigned.with(bits),
        Scalar::Float(4) if !f32::from_bits(bits as u32).is_nan() => Hole::Float.with(bits),
        Scalar::Float(8) if !f64::from_bits(bits).is_nan() => Hole::Double.with(bits),
        Scalar::Float(4) if bits == 0x7fc0_0000 => code!("NAN"),
        Scalar::Float(8) if bits == 0x7ff8_0000_0000_0000 => code!("NAN"),
        Scalar::Float(_) => return None,
    })
}
