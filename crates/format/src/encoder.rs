//! Writes values as MessagePack, without their having to be built first.

use rmp::Marker;

use crate::{Data, ObjectId, Value};

/// The MessagePack extension types.
pub(crate) mod ext {
    pub const OBJECT: i8 = 1;
    pub const DATA: i8 = 2;
    pub const MEMORY: i8 = 3;
    pub const LOOKALIKE: i8 = 4;
}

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
            Value::Lookalike(bits, id) => self.lookalike(*bits, *id),
        }
    }

    /// Words with the top bit set go out as negative numbers, which keeps error codes short.
    #[inline(always)]
    pub fn int(&mut self, number: u64) {
        match number {
            0..0x80 => self.0.push(number as u8),
            0x80..0x100 => self.0.extend([Marker::U8.to_u8(), number as u8]),
            0x100..0x1_0000 => {
                self.0.extend([Marker::U16.to_u8(), (number >> 8) as u8, number as u8])
            }
            _ => infallible(rmp::encode::write_sint(&mut self.0, number as i64)),
        }
    }

    #[inline(always)]
    pub fn object(&mut self, id: ObjectId) {
        match u8::try_from(id.0) {
            Ok(small) => self.0.extend([Marker::FixExt1.to_u8(), ext::OBJECT as u8, small]),
            Err(_) => self.ext(ext::OBJECT, &[], trimmed(&id.0.to_le_bytes())),
        }
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        match *bytes {
            // The commonest kernel argument, copied without a call.
            [a, b, c, d] => self.0.extend([Marker::Bin8.to_u8(), 4, a, b, c, d]),
            _ => infallible(rmp::encode::write_bin(&mut self.0, bytes)),
        }
    }

    pub fn lookalike(&mut self, bits: u64, id: ObjectId) {
        self.ext(ext::LOOKALIKE, &[bits], trimmed(&id.0.to_le_bytes()));
    }

    pub(crate) fn map_len(&mut self, len: usize) {
        infallible(rmp::encode::write_map_len(&mut self.0, len as u32));
    }

    /// A structure, as a map by field name.
    pub(crate) fn fields(&mut self, body: &impl serde::Serialize) {
        infallible(rmp_serde::encode::write_named(&mut self.0, body));
    }

    /// As many values must follow.
    #[inline(always)]
    pub fn list_len(&mut self, len: usize) {
        match len {
            ..16 => self.0.push(Marker::FixArray(len as u8).to_u8()),
            _ => infallible(rmp::encode::write_array_len(&mut self.0, len as u32)),
        }
    }

    fn list(&mut self, values: &[Value]) {
        self.list_len(values.len());
        values.iter().for_each(|value| self.value(value));
    }

    fn data(&mut self, kind: i8, words: &[u64], data: &Data) {
        self.ext(kind, &[words, &[data.len()]].concat(), data.parts());
    }

    fn ext(&mut self, kind: i8, words: &[u64], rest: &[u8]) {
        let len = (size_of_val(words) + rest.len()) as u32;
        infallible(rmp::encode::write_ext_meta(&mut self.0, len, kind));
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
