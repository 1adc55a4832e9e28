//! An argument or a result, as a trace holds it.

use std::fmt;

use rmp::Marker;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Data;
use crate::encoder::ext::{DATA, LOOKALIKE, MEMORY, OBJECT};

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
            Self::Int(number) | Self::Memory(number, _) => number,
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
            Self::Data(data) | Self::Memory(_, data) => Some(data),
            _ => None,
        }
    }

    /// `room` is how many more elements the record's lists may have.
    #[inline(always)]
    pub(crate) fn decode(input: &mut &[u8], room: &mut usize) -> Option<Self> {
        const NIL: u8 = 0xc0;
        const FIXEXT_1: u8 = 0xd4;
        // Nearly all values are one of these, and are worth a way without a call.
        let (value, rest) = match **input {
            [small @ ..0x80, ref rest @ ..] => (Self::Int(small.into()), rest),
            [NIL, ref rest @ ..] => (Self::Null, rest),
            [FIXEXT_1, kind, id, ref rest @ ..] if kind == OBJECT as u8 => {
                (Self::Object(ObjectId(id.into())), rest)
            }
            _ => return Self::decode_nested(input, room, 0),
        };
        *input = rest;
        Some(value)
    }

    fn decode_nested(input: &mut &[u8], room: &mut usize, depth: u8) -> Option<Self> {
        use Marker::*;
        Some(match Marker::from_u8(*input.first()?) {
            Null => input.split_off_first().map(|_| Self::Null)?,
            Bin8 | Bin16 | Bin32 => {
                let len = rmp::decode::read_bin_len(input).ok()?;
                Self::bytes(input.split_off(..len as usize)?)
            }
            FixArray(_) | Array16 | Array32 if depth < MAX_DEPTH => {
                let len = rmp::decode::read_array_len(input).ok()?;
                *room = room.checked_sub(len as usize)?;
                let values = (0..len).map(|_| Self::decode_nested(input, room, depth + 1));
                Self::List(values.collect::<Option<_>>()?)
            }
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                let ext = rmp::decode::read_ext_meta(input).ok()?;
                Self::decode_ext(ext.typeid, input.split_off(..ext.size as usize)?)?
            }
            _ => Self::Int(decode_int(input)?),
        })
    }

    fn decode_ext(kind: i8, mut body: &[u8]) -> Option<Self> {
        let mut word = || body.split_off(..8).and_then(little_endian);
        Some(match kind {
            OBJECT => Self::Object(ObjectId(little_endian(body)?)),
            DATA => Self::Data(Data::from_parts(word()?, body)?),
            MEMORY => Self::Memory(word()?, Data::from_parts(word()?, body)?),
            LOOKALIKE => Self::Lookalike(word()?, ObjectId(little_endian(body)?)),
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

#[inline]
pub(crate) fn decode_int(input: &mut &[u8]) -> Option<u64> {
    match *input.first()? {
        0..0x80 => input.split_off_first().map(|&small| small.into()),
        0xcc => input.split_off(..2).map(|bytes| bytes[1].into()),
        0xcd => input.split_off(..3).map(|bytes| u16::from_be_bytes([bytes[1], bytes[2]]).into()),
        _ => rmp::decode::read_int::<i128, _>(input).ok().map(|number| number as u64),
    }
}

/// The number in up to eight little-endian bytes.
fn little_endian(bytes: &[u8]) -> Option<u64> {
    let mut word = [0; 8];
    word.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(u64::from_le_bytes(word))
}
