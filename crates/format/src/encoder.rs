//! Writes values as MessagePack, without their having to be built first.

use rmp::{Marker, encode};

use crate::value::ext;
use crate::{Data, ObjectId, Value};

/// The bytes of one record. Each method writes the [`Value`] of its name.
#[derive(Debug, Default)]
pub struct Encoder(pub(crate) Vec<u8>);

impl Encoder {
    #[inline(always)]
    pub fn value(&mut self, value: &Value) {
        match value {
            Value::Null => self.0.push(Marker::Null.to_u8()),
            Value::Int(number) => self.int(*number),
            Value::Object(id) => self.object(*id),
            Value::Bytes(bytes) => self.bytes(bytes),
            Value::List(values) => self.list(values),
            Value::Data(data) => self.data(ext::DATA, &[], data),
            Value::Memory(address, data) => self.data(ext::MEMORY, &[*address], data),
            Value::Presumed(address, data) => self.data(ext::PRESUMED, &[*address], data),
            Value::Lookalike(bits, id) => self.lookalike(*bits, *id),
        }
    }

    /// Words with the top bit set go out as negative numbers, which keeps error codes short.
    #[inline(always)]
    pub fn int(&mut self, number: u64) {
        match number {
            // Most numbers are their own one byte. A call of the library for each would make
            // writing a launch take 1.4 times as long.
            ..0x80 => self.0.push(number as u8),
            _ => infallible(encode::write_sint(&mut self.0, number as i64)),
        }
    }

    #[inline(always)]
    pub fn object(&mut self, id: ObjectId) {
        self.ext(ext::OBJECT, &[], trimmed(&id.0.to_le_bytes()));
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        infallible(encode::write_bin(&mut self.0, bytes));
    }

    pub fn lookalike(&mut self, bits: u64, id: ObjectId) {
        self.ext(ext::LOOKALIKE, &[bits], trimmed(&id.0.to_le_bytes()));
    }

    pub(crate) fn map_len(&mut self, len: usize) {
        infallible(encode::write_map_len(&mut self.0, len as u32));
    }

    /// A structure, as a map by field name.
    pub(crate) fn fields(&mut self, body: &impl serde::Serialize) {
        infallible(rmp_serde::encode::write_named(&mut self.0, body));
    }

    /// As many values must follow.
    #[inline(always)]
    pub fn list_len(&mut self, len: usize) {
        infallible(encode::write_array_len(&mut self.0, len as u32));
    }

    fn list(&mut self, values: &[Value]) {
        self.list_len(values.len());
        values.iter().for_each(|value| self.value(value));
    }

    fn data(&mut self, kind: i8, words: &[u64], data: &Data) {
        self.ext(kind, &[words, &[data.len()]].concat(), data.parts());
    }

    #[inline(always)]
    fn ext(&mut self, kind: i8, words: &[u64], rest: &[u8]) {
        let len = (size_of_val(words) + rest.len()) as u32;
        infallible(encode::write_ext_meta(&mut self.0, len, kind));
        words.iter().for_each(|word| self.0.extend(word.to_le_bytes()));
        self.0.extend_from_slice(rest);
    }
}

#[inline(always)]
fn infallible<T, E: std::fmt::Debug>(written: Result<T, E>) {
    written.expect("writing to a vector cannot fail");
}

fn trimmed(little_endian: &[u8; 8]) -> &[u8] {
    let used = little_endian.iter().rposition(|&byte| byte != 0).unwrap_or(0) + 1;
    &little_endian[..used.next_power_of_two()]
}
