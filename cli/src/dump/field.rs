//! Something to show, which reads well both as text and as JSON.

use std::borrow::Cow;
use std::fmt;

use cltape_format::{Data, ObjectId};
use cltape_model::text::Printable;
use derive_more::Display;
use itertools::Itertools;
use serde::{Serialize, Serializer};

#[derive(Debug, Clone, PartialEq, Display, Serialize)]
#[serde(untagged)]
pub enum DumpValue {
    #[display("NULL")]
    Null,
    Bool(bool),
    Number(u64),
    Signed(i64),
    /// A name, an id or an address, in cltape's own spelling.
    Symbol(Cow<'static, str>),
    /// The trace's own text.
    #[display("\"{}\"", Printable(&_0.replace('\\', r"\\").replace('"', "\\\"")))]
    Text(String),
    #[display("[{}]", _0.iter().format(", "))]
    List(Vec<DumpValue>),
    #[display("{{{_0}}}")]
    Record(Fields),
}

/// Named fields, in order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fields(pub Vec<(Cow<'static, str>, DumpValue)>);

/// `fields! { name: value, … }`, for any values that convert to a [`DumpValue`].
macro_rules! fields {
    ($($name:ident: $value:expr),* $(,)?) => {
        Fields(vec![$((stringify!($name).into(), DumpValue::from($value))),*])
    };
}
pub(super) use fields;

impl DumpValue {
    pub fn address(address: u64) -> Self {
        if address == 0 { Self::Null } else { Self::Symbol(format!("{address:#x}").into()) }
    }

    pub fn hash(hash: u64) -> Self {
        Self::Symbol(format!("{hash:016x}").into())
    }
}

macro_rules! conversions {
    ($($type:ty => $convert:expr;)*) => {$(
        impl From<$type> for DumpValue {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        }
    )*};
}

conversions! {
    bool => Self::Bool;
    u64 => Self::Number;
    u32 => |number: u32| Self::Number(number.into());
    i32 => |number: i32| Self::Signed(number.into());
    &str => |text: &str| Self::Text(text.to_owned());
    &String => |text: &String| Self::Text(text.clone());
    Fields => Self::Record;
    ObjectId => |id: ObjectId| Self::Symbol(id.to_string().into());
    &Data => |data: &Data| Self::Record(fields! { bytes: data.len(), hash: Self::hash(data.digest()) });
}

impl<T: Into<Self>> From<Option<T>> for DumpValue {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for DumpValue {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<N: Into<Cow<'static, str>>> FromIterator<(N, DumpValue)> for Fields {
    fn from_iter<I: IntoIterator<Item = (N, DumpValue)>>(fields: I) -> Self {
        Self(fields.into_iter().map(|(name, field)| (name.into(), field)).collect())
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, field)| (name, field)))
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.0.iter().format_with(", ", |(name, field), write| {
            write(&format_args!("{}={field}", Printable(name)))
        });
        write!(f, "{fields}")
    }
}
