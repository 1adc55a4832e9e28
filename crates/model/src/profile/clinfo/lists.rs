//! Lists that run over several lines. A part of one would deny the device what it has.

use crate::profile::pasted;

/// The usual dialect gives these an entry on each line, which starts with that word.
const COLUMNS: [(&str, &str); 2] =
    [("Device OpenCL C all versions", "OpenCL C"), ("Device OpenCL C features", "__")];

/// How the line after those begins, in both of its spellings.
const AFTER_COLUMNS: &str = "Latest co";

/// Stands for a line's end. Some terminals pad it with spaces, which reads the same.
const BREAK: &str = "  ";

/// The text with each list on its first line. Lines keep their numbers.
pub fn joined(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    let (mut open, mut columns) = (None::<usize>, Vec::new());
    for line in text.split('\n') {
        if let Some(first) = open
            && continues(&lines[first], line)
        {
            lines[first].extend([BREAK, line]);
            lines.push(String::new());
            continue;
        }
        if COLUMNS.iter().any(|(label, _)| line.starts_with(label)) {
            columns.push(lines.len());
        } else if line.starts_with(AFTER_COLUMNS) {
            columns.clear();
        } else if !line.is_empty() && !line.starts_with("Device C++") {
            // It was picked out by `grep`, perhaps without all its entries.
            columns.drain(..).for_each(|at| lines[at].clear());
        }
        open = Some(lines.len());
        lines.push(line.to_owned());
    }
    columns.into_iter().for_each(|at| lines[at].clear());
    lines.join("\n")
}

/// Whether a line goes on with the list of the one before.
fn continues(before: &str, line: &str) -> bool {
    if let Some((_, entry)) = COLUMNS.iter().find(|(label, _)| before.starts_with(label)) {
        return line.starts_with(entry);
    }
    // A terminal wraps within a word, so the first may be the rest of one.
    let mut words = line.split_whitespace();
    let is_rest = |word: &str| word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    let starts_well = words.next().is_some_and(|first| {
        starts_extension(first) || is_rest(first) && (first.contains('_') || line.contains(" cl"))
    });
    starts_well
        && words.all(|word| starts_extension(word) || line.contains(BREAK) && is_rest(word))
        && before.split_whitespace().rev().take(2).any(starts_extension)
}

fn starts_extension(word: &str) -> bool {
    ["cl_", "cles_"].iter().any(|start| word.starts_with(start) || start.starts_with(word))
}

/// A list of extensions, with the words put together again that a line's end has split.
pub fn extensions(value: &str) -> String {
    let mut list = String::new();
    for part in value.split(BREAK).map(str::trim).filter(|part| !part.is_empty()) {
        let is_new = part.split(' ').next().is_some_and(starts_extension);
        list.extend([if is_new { " " } else { "" }, part]);
    }
    pasted::collapsed(&list)
}
