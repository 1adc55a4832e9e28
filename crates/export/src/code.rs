//! C text with holes, so that statements which differ only in their numbers can share a loop.
//!
//! A trace's text enters C only through [`string`], [`comment`] and [`identifier`].

use std::fmt::Write;
use std::rc::Rc;

use itertools::Itertools;

use crate::variables::Family;

/// Stands for each hole in a [`Template`]'s text.
pub const HOLE: char = '\0';

/// How a hole's 64 bits are spelt.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Hole {
    Unsigned,
    Signed,
    Hex,
    /// A number of bytes.
    Size,
    /// ` + N`, or nothing for zero.
    Offset,
    Float,
    Double,
    /// The index of a variable in its family.
    Variable(Family),
    /// A call that loads the data with this stem and number.
    File(Rc<str>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Template {
    pub text: String,
    pub holes: Vec<Hole>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Code {
    pub shape: Template,
    pub values: Vec<u64>,
}

/// Like `format!`, with `$` for each part, as C is full of braces.
macro_rules! code {
    ($template:expr $(, $part:expr)* $(,)?) => {
        $crate::code::Code::format($template, &[$(&$part),*])
    };
}
pub(crate) use code;

pub trait Part {
    fn append_to(&self, code: &mut Code);
}

impl Hole {
    pub fn with(self, value: u64) -> Code {
        Code { shape: Template { text: HOLE.into(), holes: vec![self] }, values: vec![value] }
    }
}

impl Code {
    pub fn format(template: &str, parts: &[&dyn Part]) -> Self {
        let (mut code, mut parts) = (Self::default(), parts.iter());
        for piece in template.split('$') {
            code.shape.text.push_str(piece);
            if let Some(part) = parts.next() {
                part.append_to(&mut code);
            }
        }
        code
    }

    pub fn join(parts: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        let mut code = Self::default();
        for part in parts.into_iter().filter(|part| !part.shape.text.is_empty()) {
            if !code.shape.text.is_empty() {
                code.shape.text.push_str(separator);
            }
            part.append_to(&mut code);
        }
        code
    }

    pub fn list(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, ", ")
    }

    /// A compound literal. C has no empty one.
    pub fn array(element: &str, parts: impl IntoIterator<Item = Self>) -> Self {
        match Self::list(parts) {
            list if list.shape.text.is_empty() => code!("($[]){0}", element),
            list => code!("($[]){$}", element, list),
        }
    }

    /// Statements, each on a line of its own and one level further in.
    pub fn block(statements: impl IntoIterator<Item = Self>) -> Self {
        let mut block = code!("\n$", Self::join(statements, "\n"));
        block.shape.text = block.shape.text.replace('\n', "\n    ");
        block
    }
}

impl Part for Code {
    fn append_to(&self, code: &mut Code) {
        code.shape.text.push_str(&self.shape.text);
        code.shape.holes.extend_from_slice(&self.shape.holes);
        code.values.extend_from_slice(&self.values);
    }
}

impl Part for &str {
    fn append_to(&self, code: &mut Code) {
        code.shape.text.push_str(self);
    }
}

impl Part for String {
    fn append_to(&self, code: &mut Code) {
        code.shape.text.push_str(self);
    }
}

/// A number that is part of the shape, such as an argument's index.
impl Part for u64 {
    fn append_to(&self, code: &mut Code) {
        let suffix = if i64::try_from(*self).is_err() { "u" } else { "" };
        write!(code.shape.text, "{self}{suffix}").ok();
    }
}

/// A string literal. A long one comes in pieces, between which a line may break.
pub fn string(bytes: &[u8]) -> String {
    const PIECE: usize = 64;
    let (mut literal, mut piece_start) = (String::from('"'), 0);
    for (index, &byte) in bytes.iter().enumerate() {
        let length = literal.len() - piece_start;
        if length > 4 * PIECE || (length > PIECE && bytes[index - 1] == b' ') {
            literal.push_str("\" \"");
            piece_start = literal.len();
        }
        match byte {
            // Two question marks could begin a trigraph.
            b'"' | b'\\' | b'?' => literal.extend(['\\', byte.into()]),
            b'\n' => literal.push_str("\\n"),
            b' '..=b'~' => literal.push(byte.into()),
            _ => literal.push_str(&format!("\\{byte:03o}")),
        }
    }
    literal + "\""
}

/// Text for the rest of a `//` line. It cannot end that line, continue it, or form a trigraph.
pub fn comment(text: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || " _-+.,:;'`()[]<>=%#|&!".contains(c);
    text.chars().take(400).map(|c| if is_safe(c) { c } else { '_' }).collect()
}

/// The start of a name for a variable or a file; `None` where the text offers none.
pub fn identifier(text: &str) -> Option<String> {
    let start = text.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let start: String = start.chars().take(40).collect();
    let name =
        start.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).join("_");
    // The OpenCL headers own these prefixes: `cl_kernel` is a type.
    let is_reserved = matches!(name.split('_').next(), Some("cl" | "CL"));
    (!name.is_empty()).then(|| if is_reserved { format!("the_{name}") } else { name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_inside_its_string_or_comment() {
        assert_eq!(string(b"a\"??/\\\n\x001\xff"), r#""a\"\?\?/\\\n\0001\377""#);
        assert_eq!(comment("*/ ??/ \\\nx\r"), "__ ___ __x_");
        assert_eq!(identifier("../1a-b/"), Some("a_b".into()));
        assert_eq!((identifier("cl"), identifier("__1")), (Some("the_cl".into()), None));
    }
}
