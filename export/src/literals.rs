//! Bytes as the numbers that they are: in literals, and in the descriptions that comparisons take.

use cltape_replay::{Shape, Span};
use cltape_source::{Element, Scalar};

use crate::code::{Code, Hole, code};

const BYTE: &str = "byte";
const PADDING: &str = "padding";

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
        let words = bytes.chunks(size).map(|bytes| Hole::Hex.with(bits(bytes)));
        (Scalar::Unsigned(size as u8), words.collect())
    })
}

/// A compound literal that holds the bytes.
pub fn array(bytes: &[u8], scalar: Option<Scalar>) -> Code {
    let (scalar, values) = numbers(bytes, scalar);
    Code::array(&format!("cl_{scalar}"), values)
}

fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn number(bytes: &[u8], scalar: Scalar) -> Option<Code> {
    let (bits, unused) = (bits(bytes), 64_u64.checked_sub(8 * scalar.size())?);
    Some(match scalar {
        Scalar::Signed(_) => Hole::Signed.with(((bits << unused) as i64 >> unused) as u64),
        Scalar::Unsigned(_) | Scalar::Float(2) => Hole::Unsigned.with(bits),
        Scalar::Float(4) if !f32::from_bits(bits as u32).is_nan() => Hole::Float.with(bits),
        Scalar::Float(8) if !f64::from_bits(bits).is_nan() => Hole::Double.with(bits),
        Scalar::Float(4) if bits == 0x7fc0_0000 => code!("NAN"),
        Scalar::Float(8) if bits == 0x7ff8_0000_0000_0000 => code!("NAN"),
        Scalar::Float(_) => return None,
    })
}

/// What `EXPECT` takes: names of types with their counts, which repeat.
pub fn description(shape: &Shape) -> String {
    let mut runs = Vec::<(String, usize)>::new();
    let mut add = |name: &str, count: usize| match runs.last_mut() {
        _ if count == 0 => {}
        Some((last, total)) if last == name => *total += count,
        _ => runs.push((name.to_owned(), count)),
    };
    for span in &shape.spans {
        let Some((element, phase)) = span.element() else {
            add(BYTE, span.bytes.len());
            continue;
        };
        let is_dense = |scalar: &Scalar| element.fields[0].count * scalar.size() == element.size;
        let dense = scalar_of(element).filter(is_dense).filter(|scalar| phase % scalar.size() == 0);
        match (dense, shape.spans.len()) {
            (Some(scalar), 1) => return name(span, scalar),
            (Some(scalar), _) => {
                let size = scalar.size() as usize;
                add(&name(span, scalar), span.bytes.len() / size);
                add(BYTE, span.bytes.len() % size);
            }
            (None, count) => {
                // Where the description can repeat, it need hold only one element.
                let mut span = span.clone();
                if count == 1 && phase == 0 {
                    span.bytes.end = span.bytes.end.min(element.size as usize);
                }
                let mut end = span.bytes.start;
                span.for_each_number(|at, scalar| {
                    add(PADDING, at.saturating_sub(end));
                    add(&name(&span, scalar), 1);
                    end = at + scalar.size() as usize;
                });
                add(PADDING, span.bytes.end.saturating_sub(end));
            }
        }
    }
    let spell = |(name, count): &(String, usize)| match count {
        2.. if runs.len() > 1 => format!("{name}*{count}"),
        _ => name.clone(),
    };
    match &runs[..] {
        [] => BYTE.to_owned(),
        runs => runs.iter().map(spell).collect::<Vec<_>>().join(" "),
    }
}

fn name(span: &Span, scalar: Scalar) -> String {
    match scalar {
        Scalar::Signed(size) if span.is_normalized() => format!("snorm{}", 8 * size),
        Scalar::Unsigned(size) if span.is_normalized() => format!("unorm{}", 8 * size),
        _ => scalar.to_string(),
    }
}
