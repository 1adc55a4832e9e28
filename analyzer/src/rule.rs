//! What a report says of a rule.

#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub name: &'static str,
    /// In Markdown: what it detects, why that hurts, an example and the fix.
    pub explanation: &'static str,
}

impl Rule {
    /// The first sentence of its explanation, on one line.
    pub fn summary(&self) -> String {
        let text = self.explanation.replace('\n', " ");
        text.split_inclusive(". ").next().unwrap_or_default().trim_end().to_owned()
    }
}
