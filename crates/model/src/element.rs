//! The numbers that a kernel's argument is made of, or points to.

use std::fmt;

use cltape_format::image::Image;
use opencl_sys as cl;
use serde::{Deserialize, Serialize};

use crate::Number;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scalar {
    /// Each with its size in bytes.
    Signed(u8),
    Unsigned(u8),
    Float(u8),
}

/// One element of an array: a number, a vector or a struct.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Element {
    pub size: u64,
    /// In ascending order. The bytes between them are padding.
    pub fields: Vec<Field>,
    /// For a struct, what each field is called, such as `corners[2].x`. Otherwise empty.
    pub names: Vec<String>,
}

/// Numbers of one kind that follow each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub offset: u64,
    pub scalar: Scalar,
    pub count: u64,
}

const NAMES: [(&str, Scalar); 11] = [
    ("char", Scalar::Signed(1)),
    ("uchar", Scalar::Unsigned(1)),
    ("short", Scalar::Signed(2)),
    ("ushort", Scalar::Unsigned(2)),
    ("int", Scalar::Signed(4)),
    ("uint", Scalar::Unsigned(4)),
    ("long", Scalar::Signed(8)),
    ("ulong", Scalar::Unsigned(8)),
    ("half", Scalar::Float(2)),
    ("float", Scalar::Float(4)),
    ("double", Scalar::Float(8)),
];

impl Scalar {
    pub fn size(self) -> u64 {
        let (Self::Signed(size) | Self::Unsigned(size) | Self::Float(size)) = self;
        size.into()
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            NAMES.iter().find(|(_, scalar)| scalar == self).map_or("byte", |(name, _)| name),
        )
    }
}

/// The name of a number or a vector, such as `float4`.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fields[..] {
            [Field { scalar, count: 1, .. }] => write!(f, "{scalar}"),
            [Field { scalar, count, .. }] => write!(f, "{scalar}{count}"),
            _ => f.write_str("struct"),
        }
    }
}

impl Field {
    /// Its numbers in one element.
    pub fn numbers(self, element: &[u8]) -> impl Iterator<Item = Number> {
        let offsets = (0..self.count).map(move |index| self.offset + index * self.scalar.size());
        offsets.map(move |at| Number::at(element, at as usize, self.scalar))
    }
}

impl Element {
    pub fn of(scalar: Scalar) -> Self {
        Self::array(scalar, 1)
    }

    pub fn array(scalar: Scalar, count: u64) -> Self {
        let fields = vec![Field { offset: 0, scalar, count }];
        Self { size: scalar.size() * count, fields, names: Vec::new() }
    }

    /// `None` for a packed format.
    pub fn of_pixel(image: &Image) -> Option<Self> {
        let scalar = match image.channel_type {
            cl::CL_FLOAT => Scalar::Float(4),
            cl::CL_HALF_FLOAT => Scalar::Float(2),
            cl::CL_UNORM_INT8 | cl::CL_UNSIGNED_INT8 => Scalar::Unsigned(1),
            cl::CL_UNORM_INT16 | cl::CL_UNSIGNED_INT16 => Scalar::Unsigned(2),
            cl::CL_UNSIGNED_INT32 => Scalar::Unsigned(4),
            cl::CL_SNORM_INT8 | cl::CL_SIGNED_INT8 => Scalar::Signed(1),
            cl::CL_SNORM_INT16 | cl::CL_SIGNED_INT16 => Scalar::Signed(2),
            cl::CL_SIGNED_INT32 => Scalar::Signed(4),
            _ => return None,
        };
        Some(Self::array(scalar, image.pixel / scalar.size()))
    }

    /// One element as text: `2.5`, `(1, 2)` or `{count = 3, at = (0.0, 1.5)}`.
    pub fn show(&self, bytes: &[u8]) -> String {
        const SHOWN: usize = 16;
        let some = |mut parts: Vec<String>| {
            if parts.len() > SHOWN {
                parts.splice(SHOWN.., ["…".to_owned()]);
            }
            parts.join(", ")
        };
        let show = |field: &Field| {
            let numbers = field.numbers(bytes).take(SHOWN + 1).map(|it| it.to_string());
            let numbers = some(numbers.collect());
            if field.count == 1 { numbers } else { format!("({numbers})") }
        };
        if self.names.is_empty() {
            return some(self.fields.iter().map(show).collect());
        }
        let named = self.names.iter().zip(&self.fields).take(SHOWN + 1);
        format!("{{{}}}", some(named.map(|(name, it)| format!("{name} = {}", show(it))).collect()))
    }

    /// The same as a number, an array or an object.
    pub fn to_json(&self, bytes: &[u8]) -> serde_json::Value {
        let value = |field: &Field| {
            // Through text, a `float` keeps its shortest spelling.
            let number = |it| serde_json::to_string(&it).ok()?.parse().ok();
            let mut numbers = field.numbers(bytes).map(|it| number(it).unwrap_or_default());
            match field.count {
                1 => numbers.next().unwrap_or_default(),
                _ => serde_json::Value::Array(numbers.collect()),
            }
        };
        match (&self.names[..], &self.fields[..]) {
            ([], [only]) => value(only),
            ([], several) => several.iter().map(value).collect(),
            (names, fields) => names.iter().cloned().zip(fields.iter().map(value)).collect(),
        }
    }

    /// The offset and the kind of each of its numbers.
    pub fn numbers(&self) -> impl Iterator<Item = (u64, Scalar)> {
        self.fields.iter().flat_map(|&Field { offset, scalar, count }| {
            (0..count).map(move |index| (offset + index * scalar.size(), scalar))
        })
    }

    /// By a driver's name for a type, such as `float4*`. `None` for a typedef or a struct, which
    /// drivers leave unresolved.
    pub fn named(type_name: &str) -> Option<Self> {
        let name = type_name.trim_end_matches(['*', ' ']).replace("unsigned ", "u");
        let base = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let (_, scalar) = NAMES.iter().find(|(known, _)| *known == base)?;
        let count: u64 = match &name[base.len()..] {
            "" => 1,
            count @ ("2" | "3" | "4" | "8" | "16") => count.parse().ok()?,
            _ => return None,
        };
        // A vector of three has the size of one of four.
        let size = scalar.size() * count.next_power_of_two();
        Some(Self { size, ..Self::array(*scalar, count) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_names_resolve_and_others_do_not() {
        assert_eq!(Element::named("unsigned int*"), Some(Element::of(Scalar::Unsigned(4))));
        let float3 = Element::named("float3 *").unwrap();
        assert_eq!((float3.size, float3.fields[0].count), (16, 3));
        assert_eq!([Element::named("real*"), Element::named("float32*")], [None, None]);
    }

    #[test]
    fn values_are_shown_by_their_type() {
        let bytes =
            [(-2_i32).to_le_bytes(), 0.1_f32.to_le_bytes(), f32::NAN.to_le_bytes()].concat();
        let fields = vec![
            Field { offset: 0, scalar: Scalar::Signed(4), count: 1 },
            Field { offset: 4, scalar: Scalar::Float(4), count: 2 },
        ];
        let element = Element { size: 12, fields, names: vec!["n".into(), "at".into()] };
        assert_eq!(element.show(&bytes), "{n = -2, at = (0.1, NaN)}");
        assert_eq!(element.to_json(&bytes), serde_json::json!({"n": -2, "at": [0.1, "NaN"]}));
    }
}
