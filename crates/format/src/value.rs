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

/// The markers of nearly all values. They are read here: a call of the library for each number
/// alone would make reading a call take 1.3 times as long.
const NIL: u8 = Marker::Null.to_u8();
const UINT_8: u8 = Marker::U8.to_u8();
const UINT_16: u8 = Marker::U16.to_u8();
const FIX_EXT_1: u8 = Marker::FixExt1.to_u8();
const FIX_EXT_2: u8 = Marker::FixExt2.to_u8();
const OBJECT: u8 = ext::OBJECT as u8;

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
    pub(crate) fn decode(input: &mut &[u8], room: &mut usize) -> Option<Self> {
        let mut value = Self::Null;
        value.decode_over(input, room, 0).map(|()| value)
    }

    /// The same in the place of an earlier value. Most calls have the kinds of value that the call
    /// before had, so nothing needs to be dropped or allocated.
    #[inline(always)]
    pub(crate) fn decode_over(
        &mut self,
        input: &mut &[u8],
        room: &mut usize,
        depth: u8,
    ) -> Option<()> {
        match (&mut *self, *input) {
            (Self::Null, &[NIL, ref rest @ ..]) => *input = rest,
            (Self::Int(number), &[..0x80 | UINT_8 | UINT_16, ..]) => *number = decode_int(input)?,
            (Self::Object(id), &[FIX_EXT_1, OBJECT, low, ref rest @ ..]) => {
                (id.0, *input) = (low.into(), rest);
            }
            (Self::Object(id), &[FIX_EXT_2, OBJECT, low, high, ref rest @ ..]) => {
                (id.0, *input) = (u16::from_le_bytes([low, high]).into(), rest);
            }
            _ => *input = self.decode_any(input, room, depth)?,
        }
        Some(())
    }

    /// Returns the rest of the input.
    #[inline(never)]
    fn decode_any<'a>(
        &mut self,
        mut rest: &'a [u8],
        room: &mut usize,
        depth: u8,
    ) -> Option<&'a [u8]> {
        use Marker::*;
        let input = &mut rest;
        *self = match Marker::from_u8(*input.first()?) {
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
                return self.decode_list(input, room, depth + 1).map(|()| rest);
            }
            _ => Self::Int(decode_int(input)?),
        };
        Some(rest)
    }

    #[inline(always)]
    fn decode_list(&mut self, input: &mut &[u8], room: &mut usize, depth: u8) -> Option<()> {
        let len = decode::read_array_len(input).ok()? as usize;
        // Each element takes a byte at least, so a length that is merely claimed ends here.
        *room = room.checked_sub(len).filter(|_| len <= input.len())?;
        if !matches!(self, Self::List(list) if list.len() == len) {
            *self = Self::List(vec![Self::Null; len]);
        }
        let Self::List(list) = self else { return None };
        list.iter_mut().try_for_each(|element| element.decode_over(input, room, depth))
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

#[inline(always)]
pub(crate) fn decode_int(input: &mut &[u8]) -> Option<u64> {
    let number;
    (number, *input) = match **input {
        [small @ ..0x80, ref rest @ ..] | [UINT_8, small, ref rest @ ..] => (small.into(), rest),
        [UINT_16, high, low, ref rest @ ..] => (u16::from_be_bytes([high, low]).into(), rest),
        ref any => decode_any_int(any)?,
    };
    Some(number)
}

#[inline(never)]
fn decode_any_int(mut input: &[u8]) -> Option<(u64, &[u8])> {
    let number = decode::read_int::<i128, _>(&mut input).ok()?;
    Some((number as u64, input))
}

/// The number in up to eight little-endian bytes.
#[inline(always)]
fn little_endian(bytes: &[u8]) -> Option<u64> {
    let fold = || bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
    bytes.try_into().map(u64::from_le_bytes).ok().or_else(|| (bytes.len() < 8).then(fold))
}
