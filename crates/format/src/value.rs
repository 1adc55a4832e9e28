//! An argument or a result, as a trace holds it.

use std::fmt;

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

    /// Becomes the next value of `input`. `room` is how many more elements the record's lists may
    /// have.
    #[inline(always)]
    pub(crate) fn decode(&mut self, input: &mut &[u8], room: &mut usize) -> Option<()> {
        const NIL: u8 = 0xc0;
        const FIXEXT_1: u8 = 0xd4;
        // Nearly all values are one of these, and are worth a way without a call.
        *input = match (&mut *self, *input) {
            (Self::Null, [NIL, rest @ ..]) => rest,
            (Self::Int(number), [small @ ..0x80, rest @ ..]) => {
                *number = (*small).into();
                rest
            }
            (Self::Object(ObjectId(id)), [FIXEXT_1, kind, small, rest @ ..])
                if *kind == OBJECT as u8 =>
            {
                *id = (*small).into();
                rest
            }
            _ => return self.decode_any(input, room, 0),
        };
        Some(())
    }

    fn decode_any(&mut self, input: &mut &[u8], room: &mut usize, depth: u8) -> Option<()> {
        let (&marker, mut rest) = input.split_first()?;
        let mut length = |width| Some(big_endian(rest.split_off(..width)?));
        *self = match marker {
            ..0x80 => Self::Int(marker.into()),
            0xc0 => Self::Null,
            // Binary data, with a length of 1, 2 or 4 bytes.
            0xc4..=0xc6 => {
                let len = length(1 << (marker - 0xc4))?;
                Self::bytes(rest.split_off(..len)?)
            }
            // An extension type, with such a length or a fixed one.
            0xc7..=0xc9 | 0xd4..=0xd8 => {
                let len = if marker < 0xd4 {
                    length(1 << (marker - 0xc7))?
                } else {
                    1 << (marker - 0xd4)
                };
                Self::decode_ext(*rest.split_off_first()? as i8, rest.split_off(..len)?)?
            }
            0x90..=0x9f | 0xdc | 0xdd if depth < MAX_DEPTH => {
                let len = if marker < 0xdc {
                    (marker - 0x90).into()
                } else {
                    length(2 << (marker - 0xdc))?
                };
                // Each element takes a byte at least, so a length that is merely claimed ends here.
                *room = room.checked_sub(len).filter(|_| len <= rest.len())?;
                let mut list = match self {
                    Self::List(list) => std::mem::take(list),
                    _ => Vec::new(),
                };
                list.resize(len, Self::Null);
                list.iter_mut()
                    .try_for_each(|value| value.decode_any(&mut rest, room, depth + 1))?;
                Self::List(list)
            }
            _ => {
                rest = input;
                Self::Int(decode_int(&mut rest)?)
            }
        };
        *input = rest;
        Some(())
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

#[inline(always)]
pub(crate) fn decode_int(input: &mut &[u8]) -> Option<u64> {
    let (number, rest) = match **input {
        [small @ ..0x80, ref rest @ ..] | [0xcc, small, ref rest @ ..] => (small.into(), rest),
        [0xcd, high, low, ref rest @ ..] => (u16::from_be_bytes([high, low]).into(), rest),
        _ => decode_wide_int(input)?,
    };
    *input = rest;
    Some(number)
}

#[inline(never)]
fn decode_wide_int(mut input: &[u8]) -> Option<(u64, &[u8])> {
    Some((rmp::decode::read_int::<i128, _>(&mut input).ok()? as u64, input))
}

/// The number in up to eight little-endian bytes.
#[inline(always)]
fn little_endian(bytes: &[u8]) -> Option<u64> {
    let fold = || bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
    bytes.try_into().map(u64::from_le_bytes).ok().or_else(|| (bytes.len() < 8).then(fold))
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}
