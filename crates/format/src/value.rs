//! An argument or a result, as a trace holds it.

use std::fmt;

use rmp::{Marker, decode};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Data;

/// The MessagePack extension types.
pub(crate) mod ext {
    pub const OBJECT: i8 = 1;
    pub const DATA: i8 = 2;
    pub const MEMORY: i8 = 3;
    pub const LOOKALIKE: i8 = 4;
    pub const PRESUMED: i8 = 5;
}

/// An OpenCL object. Ids are unique within one process, and never reused as addresses are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ObjectId(pub u64);

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Value {
    /// A null pointer, or a parameter that the function lacks.
    #[default]
    Null,
    /// A number, signed ones sign-extended. Where the parameter is a handle or points to
    /// something, this is the bare address: an unknown handle, or memory that was not read.
    Int(u64),
    Object(ObjectId),
    Bytes(SmallVec<[u8; 16]>),
    List(Vec<Value>),
    Data(Data),
    /// An address, and the bytes of the transfer that starts there, without its gaps.
    Memory(u64, Data),
    /// The same with the bytes of the last upload from there: the process died before it was known
    /// whether they had changed.
    Presumed(u64, Data),
    /// A kernel argument whose bytes are an object's handle. It may still be a scalar.
    Lookalike(u64, ObjectId),
}

/// No real value nests this deep, and a forged one must not exhaust the stack.
const MAX_DEPTH: u8 = 8;

impl Value {
    pub fn bytes(bytes: &[u8]) -> Self {
        Self::Bytes(SmallVec::from_slice(bytes))
    }

    /// The number or address, and 0 for anything else.
    pub fn int(&self) -> u64 {
        match *self {
            Self::Int(number) | Self::Memory(number, _) | Self::Presumed(number, _) => number,
            _ => 0,
        }
    }

    pub fn object(&self) -> Option<ObjectId> {
        match *self {
            Self::Object(id) => Some(id),
            _ => None,
        }
    }

    /// The elements, and none for anything but a list.
    pub fn list(&self) -> &[Self] {
        match self {
            Self::List(values) => values,
            _ => &[],
        }
    }

    /// The known objects in a list.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.list().iter().filter_map(Self::object)
    }

    /// The object that it is, or the known ones that it lists.
    pub fn named_objects(&self) -> impl Iterator<Item = ObjectId> {
        self.object().into_iter().chain(self.objects())
    }

    /// The first `N` numbers of a list that has as many.
    pub fn ints<const N: usize>(&self) -> Option<[u64; N]> {
        Some(self.list().first_chunk::<N>()?.each_ref().map(Self::int))
    }

    /// The value of `key` in a list of properties.
    pub fn property(&self, key: impl Into<u64>) -> Option<&Self> {
        let key = key.into();
        self.list().chunks_exact(2).find(|pair| pair[0].int() == key).map(|pair| &pair[1])
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The bytes as text; empty for anything else.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.as_bytes().unwrap_or_default())
    }

    pub fn data(&self) -> Option<&Data> {
        match self {
            Self::Data(data) | Self::Memory(_, data) | Self::Presumed(_, data) => Some(data),
            _ => None,
        }
    }

    /// The next value of `input`. `room` is how many more elements the record's lists may have.
    #[inline(always)]
    pub(crate) fn decode(input: &mut &[u8], room: &mut usize, depth: u8) -> Option<Self> {
        use Marker::*;
        Some(match Marker::from_u8(*input.first()?) {
            Null => input.split_off_first().map(|_| Self::Null)?,
            Bin8 | Bin16 | Bin32 => {
                let len = decode::read_bin_len(input).ok()?;
                Self::bytes(input.split_off(..len as usize)?)
            }
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                let meta = decode::read_ext_meta(input).ok()?;
                Self::decode_ext(meta.typeid, input.split_off(..meta.size as usize)?)?
            }
            FixArray(_) | Array16 | Array32 if depth < MAX_DEPTH => {
                Self::List(Self::decode_list(input, room, depth + 1, Vec::new())?)
            }
            _ => Self::Int(decode_int(input)?),
        })
    }

    /// The same in the place of an earlier value. Most launches have lists where the launch before
    /// had, so their memory serves again.
    #[inline(always)]
    pub(crate) fn decode_over(&mut self, input: &mut &[u8], room: &mut usize) -> Option<()> {
        match (Marker::from_u8(*input.first()?), &mut *self) {
            (Marker::FixArray(_), Self::List(list)) => {
                *list = Self::decode_list(input, room, 1, std::mem::take(list))?;
            }
            _ => *self = Self::decode(input, room, 0)?,
        }
        Some(())
    }

    fn decode_list(
        input: &mut &[u8],
        room: &mut usize,
        depth: u8,
        mut list: Vec<Self>,
    ) -> Option<Vec<Self>> {
        let len = decode::read_array_len(input).ok()? as usize;
        // Each element takes a byte at least, so a length that is merely claimed ends here.
        *room = room.checked_sub(len).filter(|_| len <= input.len())?;
        list.clear();
        list.reserve_exact(len);
        for _ in 0..len {
            list.push(Self::decode(input, room, depth)?);
        }
        Some(list)
    }

    #[inline(always)]
    fn decode_ext(kind: i8, mut body: &[u8]) -> Option<Self> {
        let mut word = || body.split_off(..8).and_then(little_endian);
        Some(match kind {
            ext::OBJECT => Self::Object(ObjectId(little_endian(body)?)),
            ext::DATA => Self::Data(Data::from_parts(word()?, body)?),
            ext::MEMORY => Self::Memory(word()?, Data::from_parts(word()?, body)?),
            ext::PRESUMED => Self::Presumed(word()?, Data::from_parts(word()?, body)?),
            ext::LOOKALIKE => Self::Lookalike(word()?, ObjectId(little_endian(body)?)),
            // From a later version: something was there, and this one cannot read it.
            _ => Self::Int(u64::MAX),
        })
    }
}

impl FromIterator<u64> for Value {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        Self::List(numbers.into_iter().map(Self::Int).collect())
    }
}

/// Most numbers are their own one byte. A call of the library for each would make reading a call
/// take 1.3 times as long.
#[inline(always)]
pub(crate) fn decode_int(input: &mut &[u8]) -> Option<u64> {
    match input.first()? {
        ..0x80 => input.split_off_first().map(|&small| small.into()),
        _ => decode::read_int::<i128, _>(input).ok().map(|number| number as u64),
    }
}

/// The number in up to eight little-endian bytes.
#[inline(always)]
fn little_endian(bytes: &[u8]) -> Option<u64> {
    let fold = || bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
    bytes.try_into().map(u64::from_le_bytes).ok().or_else(|| (bytes.len() < 8).then(fold))
}
