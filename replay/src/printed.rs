//! The verdict on what the kernels of a run have printed.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::fmt;
use std::fs::File;
use std::io::Read;

pub use cltape_compare::printed::{Agreement, recorded};
use cltape_compare::printed::{Comparison, Formats, Lines, have_same_lines, is_cut_short, lines};
use cltape_format::limits;
use cltape_model::text::Count;
use serde::Serialize;

use crate::run::Run;
use crate::{Outcome, Problem, Stage};

/// The characters of a line that a message quotes.
const QUOTED: usize = 200;

/// What came of comparing the output of all processes.
#[derive(Debug, Clone, Serialize)]
pub struct Printed {
    pub agreement: Agreement,
    /// Those of the replay, or of `diff`'s second device.
    pub lines: u64,
    /// What differs, or why nothing was compared.
    #[serde(skip)]
    detail: String,
}

impl Printed {
    /// `None` where nothing was printed, or where the run or the trace is not whole.
    pub(crate) fn against_recording(stage: &Stage<'_>, run: &Run) -> Option<Self> {
        let mut recorded = recorded(stage.trace);
        Self::of(stage, ["recorded", "replayed"], run, |process| recorded.remove(&process))
    }

    pub(crate) fn between(stage: &Stage<'_>, runs: [&Run; 2], names: [&str; 2]) -> Option<Self> {
        let expected = |process| Some(text_of(runs[0], process));
        runs[0].halt.is_none().then(|| Self::of(stage, names, runs[1], expected))?
    }

    fn of(
        stage: &Stage<'_>,
        versions: [&str; 2],
        run: &Run,
        mut expected: impl FnMut(u32) -> Option<Vec<u8>>,
    ) -> Option<Self> {
        if run.halt.is_some() || !stage.trace.flaws().is_empty() {
            return None;
        }
        let tolerance = stage.options.tolerance;
        let comparison =
            LazyCell::new(|| Comparison { tolerance, formats: Formats::of(stage.trace) });
        let mut total = 0;
        let each = stage.survey.processes.keys().filter_map(|&process| {
            let (expected, actual) = (expected(process), text_of(run, process));
            total += lines(&actual).count() as u64;
            let not_compared = |reason: &str| Some((Agreement::NotCompared, reason.to_owned()));
            let expected = match expected {
                Some(expected) if expected.len() > limits::PRINTED => {
                    return not_compared("there is too much of it");
                }
                Some(expected) if !expected.is_empty() || !actual.is_empty() => expected,
                None if !actual.is_empty() => return not_compared("the trace does not hold it"),
                _ => return None,
            };
            let texts = [&*expected, &actual];
            if have_same_lines(texts) {
                return Some((Agreement::Exact, String::new()));
            }
            // Something other than a kernel has printed, such as a layer.
            if expected.is_empty() && !comparison.formats.exist {
                return None;
            }
            match comparison.compare(texts) {
                (Agreement::Different | Agreement::Undecided, _)
                    if stage.survey.model.process(process).is_some_and(is_cut_short) =>
                {
                    not_compared("the program did not wait for its last kernels")
                }
                (Agreement::Different, [None, _]) if run.recorded_failures.gone > 0 => {
                    not_compared("a call that had failed succeeds here")
                }
                (agreement, lines) => Some((agreement, describe(lines, texts, versions))),
            }
        });
        let (agreement, detail) = each.min_by_key(|it| Reverse(it.0))?;
        Some(Self { agreement, lines: total, detail })
    }

    pub(crate) fn problem(&self) -> Option<(Outcome, Problem)> {
        let (outcome, cause) = match self.agreement {
            Agreement::Different => (Outcome::Mismatch, ""),
            Agreement::Undecided => (
                Outcome::Inconclusive,
                "; the order of the work-items may explain it, and whole lines that do not depend \
                 on that order would settle it",
            ),
            _ => return None,
        };
        let message = format!("what the kernels printed differs: {}{cause}", self.detail);
        Some((outcome, Problem { message, ..Problem::default() }))
    }

    /// What the first line of a match must add.
    pub(crate) fn caveat(&self) -> Option<String> {
        match self.agreement {
            Agreement::Reordered => {
                Some("the kernels printed the same in another order".to_owned())
            }
            Agreement::NotCompared => {
                Some(format!("what the kernels printed was not compared, since {}", self.detail))
            }
            _ => None,
        }
    }
}

pub(crate) fn text_of(run: &Run, process: u32) -> Vec<u8> {
    let (path, mut text) = (run.folder.printed(process), Vec::new());
    let read = |file: File| file.take(limits::PRINTED as u64 + 1).read_to_end(&mut text);
    File::open(path).and_then(read).ok();
    text
}

fn describe(differing: Lines<'_>, texts: [&[u8]; 2], versions: [&str; 2]) -> String {
    let side = |side: usize| {
        let what = match differing[side].map(String::from_utf8_lossy) {
            Some(line) if line.chars().count() > QUOTED => format!("`{line:.QUOTED$}…`"),
            Some(line) => format!("`{line}`"),
            None if lines(texts[side]).next().is_none() => "nothing at all".to_owned(),
            None => "no such line".to_owned(),
        };
        format!("{} {what}", versions[side])
    };
    format!("{}, {}", side(0), side(1))
}

impl fmt::Display for Printed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agreement = match self.agreement {
            Agreement::Exact => "the same",
            Agreement::Close => "the same but for rounding or spelling",
            Agreement::Reordered => "the same pieces in another order",
            Agreement::NotCompared => "not compared",
            Agreement::Undecided | Agreement::Different => "different",
        };
        writeln!(f, "  printed:    {}, {agreement}", Count(self.lines, "line"))
    }
}
