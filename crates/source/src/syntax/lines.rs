//! The line of the user's text that each line of a preprocessed text comes from.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Location;
use crate::directive;
use crate::virtual_files::{MountedFile, quote};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lines {
    files: Vec<String>,
    marks: Vec<Mark>,
    /// Where each line of the preprocessed text starts, with its mark and its number by that mark.
    starts: Vec<(usize, usize, u32)>,
}

/// A file's start, or a `#line` in it.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Mark {
    file: usize,
    label: String,
    /// What to add to a line's number for its place in the file.
    shift: i64,
}

/// Follows lines through the preprocessor, whose markers give only the numbers that `#line` sets.
pub(crate) struct LineMarks {
    lines: Lines,
    paths: Vec<String>,
}

impl LineMarks {
    /// Gives each `#line` in the files the index of its mark as a file name.
    pub fn add_to(files: &mut [MountedFile]) -> Self {
        let start =
            |(file, it): (usize, &MountedFile)| Mark { file, label: it.label.clone(), shift: 0 };
        let mut marks: Vec<_> = files.iter().enumerate().map(start).collect();
        let texts = files.iter().map(|it| String::from_utf8_lossy(&it.text).into_owned()).collect();
        for (file, mounted) in files.iter_mut().enumerate() {
            let (mut text, mut copied, mut label) = (Vec::new(), 0, mounted.label.clone());
            let mut line = 1;
            for found in directive::scan(&mounted.text) {
                let mut words =
                    [&found.name].into_iter().chain(found.operand.iter().map(|it| &it.text));
                let number =
                    words.find(|word| *word != "line").and_then(|it| it.parse::<u32>().ok());
                let Some(number) = number else { continue };
                label =
                    words.next().map_or(label, |name| name.trim_matches('"').replace(r"\\", r"\"));
                line +=
                    directive::line_number(&mounted.text[copied..], found.span.end - copied) - 1;
                text.extend_from_slice(&mounted.text[copied..found.span.start]);
                text.extend(format!("#line {number} \"{}\"", marks.len()).bytes());
                marks.push(Mark {
                    file,
                    label: label.clone(),
                    shift: line as i64 + 1 - i64::from(number),
                });
                copied = found.span.end;
            }
            mounted.text.splice(..copied, text);
        }
        let paths = files.iter().map(|file| file.virtual_path.clone()).collect();
        Self { lines: Lines { files: texts, marks, starts: Vec::new() }, paths }
    }

    /// The preprocessor's output without its markers and empty lines.
    pub fn read(mut self, output: &str) -> (String, Lines) {
        let (mut text, mut mark, mut number) = (String::new(), 0, 1_u32);
        for line in output.lines() {
            if let Some((next, rest)) = line.strip_prefix("# ").and_then(|it| it.split_once(" \""))
            {
                let name = rest.rsplit_once('"').map_or(rest, |(name, _)| name);
                let by_path = || self.paths.iter().position(|path| path == name);
                let by_index = name.parse().ok().filter(|&index| index < self.lines.marks.len());
                (mark, number) =
                    (by_index.or_else(by_path).unwrap_or(0), next.parse().unwrap_or(1));
                continue;
            }
            if !line.trim().is_empty() && !is_loop_hint(line) {
                self.lines.starts.push((text.len(), mark, number));
                text.extend([line, "\n"]);
            }
            number = number.saturating_add(1);
        }
        (text, self.lines)
    }
}

/// The preprocessor leaves the macros in such a pragma unexpanded, and they are gone afterwards.
fn is_loop_hint(line: &str) -> bool {
    let words = line.trim_start().strip_prefix("#pragma ").unwrap_or_default();
    words.starts_with("unroll") || words.starts_with("clang loop")
}

impl Lines {
    /// Where the user wrote a span of the preprocessed `text`. If a macro has made it, the whole
    /// line is marked.
    pub fn locate(&self, text: &str, span: Range<usize>) -> Location {
        let Some((start, mark, line)) = self.origin(span.start) else { return Location::default() };
        let written = self.written(mark, line, 0);
        let wanted = solid(text[span.clone()].lines().next().unwrap_or_default());
        let earlier = solid(&text[start..span.start]).matches(&wanted).count();
        let offsets = written.char_indices().filter(|(_, it)| !it.is_whitespace());
        let offsets: Vec<_> = offsets.flat_map(|(at, it)| at..at + it.len_utf8()).collect();
        let found = solid(written).match_indices(&wanted).take(earlier + 1).last().map(|it| it.0);
        let marked = match found.filter(|_| !wanted.is_empty()) {
            Some(first) => offsets[first]..offsets[first + wanted.len() - 1] + 1,
            None => offsets.first().map_or(0..0, |&first| first..written.trim_end().len()),
        };
        Location { file: mark.label.clone(), line, ..quote(written.as_bytes(), marked) }
    }

    /// Whether the user wrote a span as it stands, and no macro has made it.
    pub fn is_as_written(&self, text: &str, span: Range<usize>) -> bool {
        let written = self.locate(text, span.clone());
        let marked = written.line_text.get(written.span);
        marked.is_none_or(|marked| solid(&text[span]).starts_with(&solid(marked)))
    }

    /// The user's line for an offset of the preprocessed text, after the one above it.
    pub fn with_line_above(&self, offset: usize) -> [&str; 2] {
        let lines = |(_, mark, line)| [1, 0].map(|above| self.written(mark, line, above));
        self.origin(offset).map(lines).unwrap_or_default()
    }

    fn origin(&self, offset: usize) -> Option<(usize, &Mark, u32)> {
        let index = self.starts.partition_point(|&(start, ..)| start <= offset).checked_sub(1)?;
        let (start, mark, line) = self.starts[index];
        Some((start, &self.marks[mark], line))
    }

    fn written(&self, mark: &Mark, line: u32, above: i64) -> &str {
        let index = usize::try_from(i64::from(line) + mark.shift - 1 - above).ok();
        index.and_then(|index| self.files[mark.file].lines().nth(index)).unwrap_or_default()
    }
}

fn solid(text: &str) -> String {
    text.split_whitespace().collect()
}
