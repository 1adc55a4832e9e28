//! What an array's numbers come to.

use cltape_model::Number;
use serde::Serialize;

use super::Array;

const BINS: usize = 16;
/// How many elements are listed: by default, and where a range was asked for.
const FIRST_FEW: usize = 8;
const MOST_LISTED: usize = 4096;
/// A struct with more fields than this is summed up only as a whole.
const MOST_FIELDS: usize = 32;

#[derive(Debug, Serialize)]
pub struct Contents {
    pub elements: u64,
    /// Of an image, with the width last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<u64>>,
    #[serde(flatten)]
    pub all: Statistics,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldStatistics>,
    /// `None` where the state before is not known, or there was none.
    #[serde(flatten)]
    pub change: Option<Change>,
    /// The index of the first of `values`.
    pub first_index: u64,
    values: Vec<serde_json::Value>,
    #[serde(skip)]
    pub values_as_text: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct FieldStatistics {
    pub name: String,
    #[serde(flatten)]
    pub statistics: Statistics,
}

/// The least, the greatest, the mean and the histogram are of the finite numbers.
#[derive(Debug, Default, Serialize)]
pub struct Statistics {
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub mean: Option<f64>,
    pub nan: u64,
    pub infinite: u64,
    /// In bins of equal width.
    pub histogram: [u64; BINS],
}

/// What the launch did to the elements.
#[derive(Debug, Default, Serialize)]
pub struct Change {
    pub changed: u64,
    /// The index of the first that it changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_changed: Option<u64>,
    /// The most that a number moved, where both versions are finite.
    pub largest_change: f64,
}

impl Contents {
    pub fn of(array: &Array, change: Option<Change>, lists_all: bool) -> Self {
        let element = &array.element;
        let named = element.names.iter().zip(&element.fields);
        let fields = named.filter(|_| element.fields.len() <= MOST_FIELDS).map(|(name, field)| {
            let numbers = || array.elements().flat_map(|bytes| field.numbers(bytes));
            FieldStatistics { name: name.clone(), statistics: Statistics::of(numbers) }
        });
        let listed = || array.elements().take(if lists_all { MOST_LISTED } else { FIRST_FEW });
        Self {
            elements: array.count(),
            shape: array.shape(None).ok().filter(|shape| shape.len() > 1),
            all: Statistics::of(|| array.elements().flat_map(|bytes| array.numbers(bytes))),
            fields: fields.collect(),
            change,
            first_index: array.first,
            values: listed().map(|bytes| element.to_json(bytes)).collect(),
            values_as_text: listed().map(|bytes| element.show(bytes)).collect(),
        }
    }
}

impl Statistics {
    /// It goes over the numbers twice.
    pub fn of<I: Iterator<Item = Number>>(numbers: impl Fn() -> I) -> Self {
        let (mut found, mut count) = (Self::default(), 0_u64);
        // The rank tells large integers apart that have one value as a `double`.
        let key = |number: Number| (number.value(), number.rank());
        for number in numbers() {
            match number.value() {
                value if value.is_nan() => found.nan += 1,
                value if value.is_infinite() => found.infinite += 1,
                _ => {
                    found.min = found.min.filter(|&min| key(min) <= key(number)).or(Some(number));
                    found.max = found.max.filter(|&max| key(max) >= key(number)).or(Some(number));
                    count += 1;
                }
            }
        }
        // Halves and shares cannot overflow, however large the numbers are.
        let ((least, greatest), mut mean) = (found.bounds(), 0.0);
        for value in numbers().map(Number::value).filter(|value| value.is_finite()) {
            let share = (value / 2.0 - least / 2.0) / (greatest / 2.0 - least / 2.0);
            found.histogram[((share * BINS as f64) as usize).min(BINS - 1)] += 1;
            mean += value / count.next_power_of_two() as f64;
        }
        found.mean = (count > 0).then(|| mean / (count as f64 / count.next_power_of_two() as f64));
        found
    }

    pub fn bounds(&self) -> (f64, f64) {
        (self.min.map_or(0.0, Number::value), self.max.map_or(0.0, Number::value))
    }
}

impl Change {
    /// Padding does not count.
    pub fn between(before: &Array, after: &Array) -> Self {
        let mut change = Self::default();
        let pairs = before.elements().zip(after.elements()).zip(after.first..);
        for ((old, new), index) in pairs.filter(|((old, new), _)| old != new) {
            let moved = before.numbers(old).zip(after.numbers(new));
            let moved = moved.filter(|(old, new)| old.bits != new.bits);
            let distances = moved.map(|(old, new)| old.distance(new));
            if let Some(most) =
                distances.map(|it| if it.is_finite() { it } else { 0.0 }).reduce(f64::max)
            {
                change.changed += 1;
                change.first_changed.get_or_insert(index);
                change.largest_change = change.largest_change.max(most);
            }
        }
        change
    }
}
