//! What a rule has found. Its texts may quote a trace, and are made safe where they are shown.

use std::collections::BTreeMap;
use std::ops::Range;

use cltape_model::InFlight;
use cltape_model::callers::Caller;
use cltape_model::privacy::Privacy;
use cltape_model::text::Grouped;
use cltape_source::Location;
use derive_more::Display;
use serde::{Serialize, Serializer};

use crate::run::TraceStep;
use crate::{Launched, Rule, Site};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Note,
    /// Likely or costly.
    Warning,
    /// Certain: the device cannot do it, the specification forbids it, or the program died of it.
    Error,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    /// What is wrong, in one line with the numbers.
    pub message: String,
    /// How many repeats it stands for.
    pub count: u64,
    /// The calls behind it, the most telling first.
    #[serde(flatten, serialize_with = "numbers_and_sites")]
    pub sites: Vec<Site>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Quote>,
    /// A second line that has a part in it, such as the other access of a race.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_source: Option<Quote>,
    /// For a fault inside a kernel, the first launch with it, and the global id of a work-item
    /// there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_item: Option<[u64; 3]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub launches: Vec<Launched>,
    /// The kernels that may have been running.
    #[serde(skip_serializing_if = "InFlight::is_empty")]
    pub in_flight: InFlight,
    pub figures: Vec<Figure>,
    pub notes: Vec<String>,
    pub help: Option<String>,
    /// The rule of the finding that explains this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
}

/// A number of bytes, and how it is known.
#[derive(Debug, Clone, Serialize)]
pub struct Figure {
    pub name: &'static str,
    pub bytes: u64,
    pub standing: Standing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// Seen in the recorded run.
    Measured,
    #[display("reported by the driver")]
    Reported,
    /// Worked out from the source, or from a model of the driver.
    Estimated,
}

/// A part of a line of kernel source.
#[derive(Debug, Clone, Serialize)]
pub struct Quote {
    pub file: String,
    pub line: u32,
    pub text: String,
    /// The part's bytes in `text`.
    pub span: Range<usize>,
    pub label: String,
}

impl Quote {
    pub(crate) fn of(location: &Location, label: impl Into<String>) -> Self {
        let Location { file, line, line_text: text, span, .. } = location.clone();
        Self { file, line, text, span, label: label.into() }
    }

    /// The text before the name, the name, and the rest.
    pub(crate) fn parts(&self) -> [&str; 3] {
        let Self { text, span, .. } = self;
        let parts = [text.get(..span.start), text.get(span.clone()), text.get(span.end..)];
        parts.map(Option::unwrap_or_default)
    }
}

impl Finding {
    pub fn new(rule: &Rule, severity: Severity, message: String) -> Self {
        Self { rule: rule.name, severity, message, count: 1, ..Self::default() }
    }

    pub(crate) fn figure(&mut self, name: &'static str, bytes: u64, standing: Standing) {
        self.figures.push(Figure { name, bytes, standing });
    }

    /// Adds the figure that the finding is about.
    pub(crate) fn set_bytes(&mut self, name: &'static str, bytes: u64, standing: Standing) {
        self.bytes = Some(bytes);
        self.figure(name, bytes, standing);
    }

    /// Adds the figure that `bytes` is held against.
    pub(crate) fn set_limit(&mut self, name: &'static str, limit: u64, standing: Standing) {
        self.limit = Some(limit);
        self.figure(name, limit, standing);
    }

    /// Adds a call, unless it is there already in another role.
    pub(crate) fn cite(&mut self, site: Site, role: impl Into<String>) {
        if !self.cites(&site) {
            self.sites.push(Site { role: role.into(), ..site });
        }
    }

    pub(crate) fn cites(&self, site: &Site) -> bool {
        self.sites.iter().any(|own| own.key() == site.key())
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn with_source(self, quote: Quote) -> Self {
        Self { source: Some(quote), ..self }
    }

    pub fn quotes(&self) -> impl Iterator<Item = &Quote> {
        self.source.iter().chain(&self.other_source)
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Cites the oldest launch of each kernel. One is the finding's `kernel` only if it is alone.
    pub(crate) fn name_in_flight(&mut self, step: &TraceStep, in_flight: InFlight) {
        const SHOWN: usize = 4;
        for kernel in in_flight.kernels().iter().take(SHOWN) {
            let Some((command, launch)) = step.process.first_launch(kernel) else { continue };
            let launched = step.describe_launch(command, launch);
            let role = match kernel.launches {
                1 => format!("launches {launched}"),
                count => format!("makes the first of {} launches: {launched}", Grouped(count)),
            };
            match self.sites.iter_mut().find(|site| site.call == command.call.number) {
                Some(site) => site.role += &format!("; it {role}"),
                None => self.cite(step.site(&command.call), role),
            }
            self.launches.push(launched);
        }
        if in_flight.kernels().len() > 1 {
            self.note("the trace does not show which of these kernels is at fault, if any is");
        }
        self.kernel = in_flight.only().map(String::from);
        self.in_flight = in_flight;
    }

    pub(crate) fn hide(&mut self, privacy: &Privacy) {
        let Self { message, sites, source, other_source, notes, help, .. } = self;
        let mut texts: Vec<_> = notes.iter_mut().chain(help).chain([message]).collect();
        for Site { role, host, .. } in sites {
            texts.push(role);
            if let Some(Caller { file, function, .. }) = host.as_deref_mut() {
                // The name of a lambda may say where it stands.
                texts.extend(file.iter_mut().chain(function));
            }
        }
        for quote in source.iter_mut().chain(other_source) {
            let [before, name, after] = quote.parts().map(|part| privacy.hide(part));
            let Quote { file, text, span, label, .. } = quote;
            *span = before.len()..before.len() + name.len();
            *text = before + &name + &after;
            texts.extend([file, label]);
        }
        texts.into_iter().for_each(|text| *text = privacy.hide(text));
    }
}

/// Findings by what their repeats have in common.
pub(crate) struct Repeats<K>(BTreeMap<K, Finding>);

impl<K> Default for Repeats<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Repeats<K> {
    /// Only the first with its key is described, and the others are counted.
    pub fn add(&mut self, key: K, describe: impl FnOnce() -> Finding) {
        self.0.entry(key).and_modify(|first| first.count += 1).or_insert_with(describe);
    }

    /// The gravest with its key stands for them all, and of those the first.
    pub fn keep_gravest(&mut self, key: K, mut finding: Finding) {
        if let Some(earlier) = self.0.remove(&key) {
            let count = earlier.count + finding.count;
            let graver = if finding.severity > earlier.severity { finding } else { earlier };
            finding = Finding { count, ..graver };
        }
        self.0.insert(key, finding);
    }

    pub fn by_key(self) -> impl Iterator<Item = (K, Finding)> {
        self.0.into_iter()
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        self.0.into_values()
    }
}

fn numbers_and_sites<S: Serializer>(sites: &[Site], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Both<'a> {
        calls: Vec<u64>,
        sites: &'a [Site],
    }
    Both { calls: sites.iter().map(|site| site.call).collect(), sites }.serialize(serializer)
}
