//! What a driver prints on stderr, with repeats folded. Oclgrind reports each faulty access there.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use cltape_model::text::{Count, Grouped};
use indexmap::IndexMap;

/// The bytes that are read of each player's output.
const MAX_READ: u64 = 16 << 20;
const MAX_KINDS: usize = 20;
const MAX_MESSAGE: usize = 1000;

#[derive(Debug, Clone, Default)]
pub struct DriverOutput {
    /// Messages of one kind differ only in their addresses and work-items. Each kind has its first
    /// message, and a count.
    kinds: IndexMap<String, (String, u64)>,
    /// The messages of further kinds.
    others: u64,
    is_cut: bool,
}

impl DriverOutput {
    pub fn read(&mut self, path: &Path) {
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(MAX_READ).read_to_end(&mut bytes)).ok();
        self.is_cut |= bytes.len() as u64 == MAX_READ;
        self.add_text(&String::from_utf8_lossy(&bytes));
    }

    /// A message goes on for as long as its lines are indented. clang's counts of its warnings are
    /// none.
    fn add_text(&mut self, text: &str) {
        let is_wanted = |line: &&str| !line.trim().is_empty() && !line.ends_with(" generated.");
        let lines: Vec<_> = text.lines().filter(is_wanted).collect();
        for message in lines.chunk_by(|_, next| next.starts_with(char::is_whitespace)) {
            let key: String = message.iter().map(|line| without_numbers(line)).collect();
            if self.kinds.len() < MAX_KINDS || self.kinds.contains_key(&key) {
                let first = || (message.join("\n").chars().take(MAX_MESSAGE).collect(), 0);
                self.kinds.entry(key).or_insert_with(first).1 += 1;
            } else {
                self.others += 1;
            }
        }
    }

    /// The first message of each kind.
    pub fn text(&self) -> Option<String> {
        let kinds = self.kinds.values().map(|(first, count)| match count - 1 {
            0 => first.clone(),
            more => format!("{first}\n(and {} more like it)", Grouped(more)),
        });
        let others = (self.others > 0).then(|| format!("(and {})", Count(self.others, "other")));
        let lines: Vec<_> = kinds.chain(others).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// A clause for the first line.
    pub fn caveat(&self, driver: &str) -> Option<String> {
        let total = self.kinds.values().map(|(_, count)| count).sum::<u64>() + self.others;
        let headline: String =
            self.kinds.values().next()?.0.lines().next()?.chars().take(120).collect();
        let bound = if self.is_cut { "over " } else { "" };
        Some(format!("{driver} printed {bound}{}, first \"{headline}\"", Count(total, "message")))
    }
}

/// A source line's number stays, since it tells one fault from another.
fn without_numbers(line: &str) -> String {
    if line.contains(" line ") {
        return line.to_owned();
    }
    let words = line.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_fold_unless_their_lines_differ() {
        let message =
            |address, line| format!("Invalid write at {address}\n\tAt line {line} of a\n\n");
        let text = [("0xfa0", 6), ("0xfac", 6), ("0xfa0", 7)].map(|(at, line)| message(at, line));
        let mut output = DriverOutput::default();
        output.add_text(&(text.concat() + "1 warning generated.\n"));
        let folded = "Invalid write at 0xfa0\n\tAt line 6 of a\n(and 1 more like it)\n\
                      Invalid write at 0xfa0\n\tAt line 7 of a";
        assert_eq!(output.text().unwrap(), folded);
        assert!(output.caveat("it").unwrap().starts_with("it printed 3 messages"));
    }
}
