//! Lists that run over several lines. A part of one would deny the device what it has.

/// The usual dialect gives these an entry on each line, which starts with that word.
const COLUMNS: [(&str, &str); 2] =
    [("Device OpenCL C all versions", "OpenCL C"), ("Device OpenCL C features", "__")];

/// How the line after those begins, in both of its spellings.
const AFTER_COLUMNS: &str = "Latest co";

/// The text with each list on its first line. Lines keep their numbers.
pub fn joined(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    let (mut open, mut columns) = (None::<usize>, Vec::new());
    for line in text.split('\n') {
        if let Some(first) = open
            && let Some(gap) = gap_before(line, &lines[first])
        {
            lines[first].extend([gap, line]);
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

/// What joins a line to the one before, if it goes on with that one's list.
fn gap_before(line: &str, before: &str) -> Option<&'static str> {
    if COLUMNS.iter().any(|(label, entry)| before.starts_with(label) && line.starts_with(entry)) {
        return Some(" ");
    }
    let is_extension = |word: &str| word.starts_with("cl_") || word.starts_with("cles_");
    let is_wrapped_list = before.split_whitespace().rev().take(2).any(is_extension);
    let mut words = line.split_whitespace();
    let first = words.next().filter(|_| is_wrapped_list)?;
    // A terminal wraps within a word, so the line's last word may be the start of one.
    let is_listed = |word: &str| is_extension(word) || "cles_".starts_with(word);
    match (is_extension(first), words.clone().all(is_listed)) {
        (true, true) => Some(" "),
        (false, true) if words.next().is_some() && !first.ends_with(':') => {
            first.chars().all(|c| !c.is_ascii_uppercase()).then_some("")
        }
        _ => None,
    }
}
