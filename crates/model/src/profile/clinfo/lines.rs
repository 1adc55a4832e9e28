//! The dialects that give a label and a value on each line.

use std::collections::HashMap;

use super::dump::ClinfoDump;
use super::fields::{self, DumpField, LineMeaning};
use super::lists;
use super::notation::{self, Notation};
use crate::profile::ProfileCandidate;

/// A dump has more lines of no use than this, and what people grep has fewer.
const CLUTTER_OF_AN_EXCERPT: usize = 10;

#[derive(Debug)]
struct ClinfoLine<'a> {
    number: usize,
    /// What `--raw` puts in front: the platform's ICD suffix, and the device's index or `*`.
    tag: Option<(&'a str, &'a str)>,
    label: &'static str,
    meaning: LineMeaning,
    /// Whether more than a space stands before the value.
    is_aligned: bool,
    value: &'a str,
}

pub fn read(text: &str) -> Vec<ProfileCandidate> {
    let (labels, text) = (Labels::new(), lists::joined(text));
    let numbered = (1..).zip(text.split('\n'));
    let mut lines: Vec<_> = numbered.filter_map(|(at, line)| labels.read(at, line)).collect();

    // Where the columns have survived, they tell the dump from the sentences around it.
    let aligned = lines.iter().filter(|line| line.is_aligned).count();
    let has_columns = aligned > 2 * (lines.len() - aligned);
    lines.retain(|line| line.is_aligned || line.value.is_empty() || !has_columns && line.is_data());

    // No whole dump ends in a figure, so one that does was cut, and perhaps within the figure.
    let line_count = text.split('\n').count();
    if line_count - lines.len() > CLUTTER_OF_AN_EXCERPT {
        lines.pop_if(|last| last.number == line_count && !last.is_text() && !last.is_closed());
    }

    let mut reader = DumpReader::default();
    lines.iter().for_each(|line| reader.take(line));
    reader.dump.finish()
}

/// The labels by their first word in lower case, the longest first.
struct Labels(HashMap<String, Vec<(&'static str, LineMeaning)>>);

impl Labels {
    fn new() -> Self {
        let mut all: Vec<_> = fields::labels().collect();
        all.sort_by_key(|(label, _)| usize::MAX - label.len());
        let mut labels = HashMap::<_, Vec<_>>::new();
        for (label, meaning) in all {
            labels.entry(first_word(label)).or_default().push((label, meaning));
        }
        Self(labels)
    }

    fn read<'a>(&self, number: usize, line: &'a str) -> Option<ClinfoLine<'a>> {
        let tagged = line.strip_prefix('[').and_then(|line| line.split_once(']'));
        let (tag, line) = tagged.map_or((None, line), |(tag, rest)| (tag.split_once('/'), rest));
        let line = line.trim_start();
        self.0.get(&first_word(line))?.iter().find_map(|&(label, meaning)| {
            let rest = after(label, line)?;
            let value = rest.trim_start();
            let gap = &rest[..rest.len() - value.len()];
            let is_aligned = gap.contains('\t') || gap.chars().count() > 1;
            Some(ClinfoLine { number, tag, label, meaning, is_aligned, value })
        })
    }
}

fn first_word(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c == ':').next().unwrap_or(text).to_lowercase()
}

/// What follows the label and its colon, where the line begins with the label's words.
fn after<'a>(label: &str, line: &'a str) -> Option<&'a str> {
    let rest = label.split(' ').try_fold(line, |rest, word| {
        let (found, rest) = rest.trim_start().split_at_checked(word.len())?;
        found.eq_ignore_ascii_case(word).then_some(rest)
    })?;
    let has_ended = label.ends_with(':') || rest.chars().next().is_none_or(char::is_whitespace);
    rest.strip_prefix(':').or(has_ended.then_some(rest))
}

impl ClinfoLine<'_> {
    fn is_text(&self) -> bool {
        matches!(
            self.meaning,
            LineMeaning::Field(DumpField { notation: Notation::Text | Notation::Extensions, .. })
        )
    }

    /// As `65536 (64KiB)` is.
    fn is_closed(&self) -> bool {
        self.value.contains('(')
    }

    /// Unlike "Global memory size looks odd", or the rest of a longer label.
    fn is_data(&self) -> bool {
        let is_figure = self.value.starts_with(|c: char| c.is_ascii_digit());
        let is_one_word = !self.value.contains(' ');
        is_figure
            || is_one_word
            || notation::is_unanswered(self.value)
            || matches!(self.meaning, LineMeaning::Field(f) if f.notation.parse(self.value).is_ok())
    }
}

#[derive(Default)]
struct DumpReader<'a> {
    dump: ClinfoDump,
    tag: Option<(&'a str, &'a str)>,
    /// The SVM capabilities so far: those that were answered, and those that the device has.
    svm: (u64, u64),
}

impl<'a> DumpReader<'a> {
    fn take(&mut self, line: &ClinfoLine<'a>) {
        let &ClinfoLine { number, tag, label, meaning, value, .. } = line;
        if let Some((suffix, _)) = tag.filter(|&(_, index)| index != "*" && tag != self.tag) {
            self.dump.begin_device_of(suffix);
        }
        self.tag = tag;
        match meaning {
            LineMeaning::Platforms => self.dump.begin(),
            LineMeaning::Devices => self.dump.begin_devices(),
            LineMeaning::OfflineDevices => self.dump.begin_offline_devices(),
            // Words as common as "Name:" count only within a device, and the flags of the host's
            // queues come before those of the device's.
            LineMeaning::Field(field)
                if (label.ends_with(':') || field.notation == Notation::QueueFlags)
                    && !self.dump.awaits(field) => {}
            LineMeaning::Field(field) => self.dump.state(field, value, number),
            LineMeaning::Parts(separator, names) if !notation::is_unanswered(value) => {
                for (name, part) in names.iter().zip(value.splitn(names.len(), separator)) {
                    self.dump.state(field(name), part, number);
                }
            }
            LineMeaning::NextItemSize => {
                self.dump.extend(field("CL_DEVICE_MAX_WORK_ITEM_SIZES"), value, number);
            }
            LineMeaning::Svm(bit) => self.take_svm(bit, line),
            LineMeaning::Parts(..) | LineMeaning::Other => {}
        }
    }

    /// The capabilities are known once all four lines have come. Arm's extension repeats them.
    fn take_svm(&mut self, bit: u64, line: &ClinfoLine<'_>) {
        let (answered, had) = if bit == 1 { (0, 0) } else { self.svm };
        let has_it = line.value.eq_ignore_ascii_case("Yes");
        self.svm = (answered | bit, if has_it { had | bit } else { had });
        let field = field("CL_DEVICE_SVM_CAPABILITIES");
        if self.svm.0 == 0b1111 && self.dump.awaits(field) {
            self.dump.state(field, &std::mem::take(&mut self.svm).1.to_string(), line.number);
        }
    }
}

fn field(name: &str) -> &'static DumpField {
    fields::named(name).expect("labels refer only to fields")
}
