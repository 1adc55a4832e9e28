//! Undoing what shells, editors and mail do to a dump.

/// The text without colours, backticks, no-break spaces or `>` quoting. Lines keep their numbers.
pub fn text(bytes: &[u8]) -> String {
    // It follows a byte-order mark to UTF-16, which PowerShell's `>` writes.
    let (decoded, ..) = encoding_rs::UTF_8.decode(bytes);
    let plain = anstream::adapter::strip_str(&decoded).to_string();
    let is_margin = |c: char| c.is_whitespace() || matches!(c, '>' | '`' | '\u{feff}');
    let is_trailer = |c: char| c.is_whitespace() || c == '`';
    let unix = plain.replace("\r\n", "\n").replace('\u{a0}', " ");
    let lines = unix.split(['\n', '\r']);
    let lines = lines.map(|line| line.trim_start_matches(is_margin).trim_end_matches(is_trailer));
    lines.collect::<Vec<_>>().join("\n")
}

/// With one space between words, since many ways of pasting leave no more.
pub fn collapsed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Each `"word":` in a text that need not be whole JSON, with the offset of what follows it.
pub fn keys(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text.match_indices(':').filter_map(|(colon, _)| {
        let opened = text[..colon].trim_end().strip_suffix('"')?;
        let before = opened.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        before.ends_with('"').then(|| (&opened[before.len()..], colon + 1))
    })
}

pub fn line_breaks(text: &str) -> usize {
    text.matches('\n').count()
}
