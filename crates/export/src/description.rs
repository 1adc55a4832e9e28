//! The description of a read-back's types that `EXPECT` takes. `runtime/compare.h` has its form.

use cltape_compare::{Author, Shape, Stretch};
use cltape_model::Scalar;
use itertools::Itertools;

pub fn describe(shape: &Shape) -> String {
    let mut parts = Vec::<(usize, String)>::new();
    for span in &shape.spans {
        let (text, period) = part(span);
        match parts.last_mut() {
            Some((size, last)) if *last == text && size.is_multiple_of(period) => {
                *size += span.bytes.len();
            }
            _ => parts.push((span.bytes.len(), text)),
        }
    }
    let last = parts.pop().map_or("byte".to_owned(), |(_, text)| text);
    parts.iter().map(|(size, text)| format!("{size}: {text}; ")).chain([last]).collect()
}

/// One element's worth of a span, and its size.
fn part(span: &Stretch) -> (String, usize) {
    let order = match span.ordered_by() {
        Some(by) if by.atomics.sum_floats => "summed ",
        Some(_) => "unordered ",
        None => "",
    };
    let Some((element, _)) = span.element() else {
        let name = match span.source {
            None => "byte",
            Some(Author::Fresh) => "fresh",
            Some(_) => "untyped",
        };
        return (format!("{order}{name}"), 1);
    };
    let spell = |(scalar, count): (Option<Scalar>, usize)| {
        let name = scalar.map_or("padding".to_owned(), |scalar| name(span, scalar));
        if count == 1 { name } else { format!("{name}*{count}") }
    };
    let fields = span.period().into_iter().map(spell).join(" ");
    (format!("{order}{fields}"), element.size as usize)
}

fn name(span: &Stretch, scalar: Scalar) -> String {
    match scalar {
        Scalar::Signed(size) if span.is_normalized() => format!("snorm{}", 8 * size),
        Scalar::Unsigned(size) if span.is_normalized() => format!("unorm{}", 8 * size),
        _ => scalar.to_string(),
    }
}
