//! One part of the doctor's report.

use std::fmt::{self, Display};

use cltape_model::text::Printable;

#[derive(Debug)]
pub struct Section {
    title: &'static str,
    lines: Vec<Diagnosis>,
}

#[derive(Debug)]
struct Diagnosis {
    finding: String,
    /// `None` where all is well.
    remedy: Option<String>,
}

impl Section {
    pub fn new(title: &'static str) -> Self {
        Self { title, lines: Vec::new() }
    }

    pub fn works(&mut self, finding: impl Display) {
        self.lines.push(Diagnosis { finding: finding.to_string(), remedy: None });
    }

    pub fn fails(&mut self, finding: impl Display, remedy: impl Display) {
        self.lines
            .push(Diagnosis { finding: finding.to_string(), remedy: Some(remedy.to_string()) });
    }

    pub fn has_any_working(&self) -> bool {
        self.lines.iter().any(|line| line.remedy.is_none())
    }
}

impl Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        self.lines.iter().try_for_each(|Diagnosis { finding, remedy }| match remedy {
            None => writeln!(f, "  ok  {}", Printable(finding)),
            Some(remedy) => {
                writeln!(f, "  no  {}\n      {}", Printable(finding), Printable(remedy))
            }
        })
    }
}
