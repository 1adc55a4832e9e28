//! The description of elements that differ.

use cltape_model::text::Count;
use serde::Serialize;

use super::{Pair, Shape};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Difference {
    /// The number of the call that created the buffer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffer: Option<u64>,
    /// The last launch that may have written the first differing element: the number of its call,
    /// its own number, its kernel, and the argument that it wrote through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_number: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
    /// The type of that element; `byte` where it is not known.
    #[serde(rename = "type")]
    pub element_type: String,
    /// How many bytes were compared.
    pub size: u64,
    /// How many elements differ.
    pub elements: u64,
    pub first: Sample,
    /// The one that is furthest off.
    pub worst: Sample,
    /// Whether a device also differs from itself, from run to run.
    pub unstable: bool,
}

/// One element in both versions. The values are text, as JSON has no NaN.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Sample {
    /// From the start of what was compared, in elements of its type and in bytes.
    pub index: u64,
    pub offset: u64,
    pub expected: String,
    pub actual: String,
}

/// Gathers pairs of numbers into a [`Difference`].
#[derive(Debug, Default)]
pub struct Tally {
    pub difference: Option<Difference>,
    /// How far off the worst pair is.
    pub furthest: f64,
}

impl Tally {
    pub fn add(&mut self, pair: &Pair<'_>, shape: &Shape) {
        self.add_ranked(pair, shape, pair.numbers[0].distance(pair.numbers[1]));
    }

    pub fn add_ranked(&mut self, pair: &Pair<'_>, shape: &Shape, rank: f64) {
        let (Pair { span, at, numbers: [expected, actual], .. }, scalar) = (pair, pair.lane.scalar);
        let sample = || Sample {
            index: *at as u64 / scalar.size(),
            offset: *at as u64,
            expected: expected.to_string(),
            actual: actual.to_string(),
        };
        let launch = || span.writer()?.argument().map(|(launch, _)| launch);
        let difference = self.difference.get_or_insert_with(|| Difference {
            buffer: shape.allocation,
            launch: span.writer().map(|writer| writer.command.call.number),
            launch_number: launch().map(|launch| launch.number),
            argument: span.argument.as_deref().map(String::from),
            kernel: launch().map(|launch| launch.kernel.name.to_string()),
            element_type: if span.is_typed() { scalar.to_string() } else { "byte".into() },
            size: shape.size() as u64,
            first: sample(),
            ..Difference::default()
        });
        if difference.elements == 0 || rank > self.furthest {
            (self.furthest, difference.worst) = (rank, sample());
        }
        difference.elements += 1;
    }

    /// Becomes the other, if that holds a worse pair.
    pub fn keep_worse(&mut self, other: Self) {
        if self.difference.is_none() || other.furthest > self.furthest {
            *self = other;
        }
    }
}

impl Difference {
    /// The headline: how much differs, and where.
    pub fn summary(&self) -> String {
        let verb = if self.elements == 1 { "differs" } else { "differ" };
        format!("{} {verb} in {}", self.count(), self.place())
    }

    /// `2 float elements`.
    pub fn count(&self) -> String {
        let noun = format!("{} element", self.element_type).replace("byte element", "byte");
        Count(self.elements, &noun).to_string()
    }

    /// ``4,096 bytes of `out` ``. Memory that no kernel has written goes by its creation.
    pub fn place(&self) -> String {
        let bytes = Count(self.size, "byte");
        match (&self.argument, self.buffer) {
            (Some(argument), _) => format!("{bytes} of `{argument}`"),
            (None, Some(call)) => format!("{bytes} of the buffer that call {call} created"),
            (None, None) => bytes.to_string(),
        }
    }

    /// The first and the worst element, with the two versions called by these names.
    pub fn samples(&self, names: [&str; 2]) -> Vec<String> {
        let line = |label: &str, sample: &Sample| format!("  {label:<11} {}", sample.shown(names));
        let worst = (self.worst != self.first).then(|| line("worst:", &self.worst));
        [line("first:", &self.first)].into_iter().chain(worst).collect()
    }
}

impl Sample {
    pub fn shown(&self, [first, second]: [&str; 2]) -> String {
        let Self { index, expected, actual, .. } = self;
        format!("[{index}] is {expected} {first}, {actual} {second}")
    }
}
