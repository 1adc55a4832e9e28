//! The numbers that a kernel's pointer points to.

use std::fmt;

use serde::{Deserialize, Serialize};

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

impl Element {
    pub fn of(scalar: Scalar) -> Self {
        Self::vector(scalar, 1)
    }

    /// A vector of three has the size of one of four.
    pub(crate) fn vector(scalar: Scalar, count: u64) -> Self {
        let size = scalar.size() * count.next_power_of_two();
        Self { size, fields: vec![Field { offset: 0, scalar, count }] }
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
        match &name[base.len()..] {
            "" => Some(Self::of(*scalar)),
            count @ ("2" | "3" | "4" | "8" | "16") => {
                Some(Self::vector(*scalar, count.parse().ok()?))
            }
            _ => None,
        }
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
}
