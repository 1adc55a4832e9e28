//! One part of the doctor's report.

use std::fmt::Display;

use cltape_model::text::Printable;

#[derive(Debug)]
pub struct Section {
    pub text: String,
    pub has_any_working: bool,
}

impl Section {
    pub fn new(title: &str) -> Self {
        Self { text: format!("{title}\n"), has_any_working: false }
    }

    pub fn works(&mut self, finding: impl Display) {
        self.has_any_working = true;
        self.text += &format!("  ok  {}\n", Printable(&finding.to_string()));
    }

    pub fn fails(&mut self, finding: impl Display, remedy: &str) {
        let finding = finding.to_string();
        self.text += &format!("  no  {}\n      {}\n", Printable(&finding), Printable(remedy));
    }
}
