//! OpenCL C without what is personal. Its code stays as it is: `a /root/ 2` is no path.

use cltape_model::privacy::Privacy;

/// How each kind of text within code begins and ends.
const DELIMITERS: [(&[u8], &[u8]); 5] =
    [(b"//", b"\n"), (b"/*", b"*/"), (b"\"", b"\""), (b"'", b"'"), (b"#include <", b">")];

/// Applies `privacy` to comments, strings and the names of headers.
pub fn hide(mut source: &[u8], privacy: &Privacy) -> Vec<u8> {
    let mut hidden = Vec::with_capacity(source.len());
    while !source.is_empty() {
        let found = DELIMITERS.iter().find(|(opening, _)| source.starts_with(opening));
        let (code, rest) = source.split_at(found.map_or(1, |(opening, _)| opening.len()));
        let (text, rest) = rest.split_at(found.map_or(0, |(_, closing)| length(rest, closing)));
        let closing = found.map(|(_, closing)| *closing).filter(|it| rest.starts_with(it));
        let (closing, rest) = rest.split_at(closing.map_or(0, <[u8]>::len));
        hidden.extend(code);
        for chunk in text.utf8_chunks() {
            hidden.extend(privacy.hide(chunk.valid()).as_bytes());
            hidden.extend(chunk.invalid());
        }
        hidden.extend(closing);
        source = rest;
    }
    hidden
}

/// The bytes before the closing delimiter. Only a block comment goes on past its line.
fn length(text: &[u8], closing: &[u8]) -> usize {
    let (mut at, is_block) = (0, closing == b"*/");
    while at < text.len() && !text[at..].starts_with(closing) && (is_block || text[at] != b'\n') {
        at += if text[at] == b'\\' && !is_block { 2 } else { 1 };
    }
    at.min(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_go_and_divisions_stay() {
        let source = b"#line 1 \"/home/ann/k.cl\"\n/* \xff\n/root/k */ c = '\"' /root/ 2; // /root";
        let expected = b"#line 1 \"~/k.cl\"\n/* \xff\n~/k */ c = '\"' /root/ 2; // ~";
        assert_eq!(hide(source, &Privacy::of([])), expected);
    }
}
