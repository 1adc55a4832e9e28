//! Arguments and results, shown as their kind demands.

use cltape_format::api::{Arg, Flags, Kind, names};
use cltape_format::{Value, hex, query};
use opencl_sys as cl;

use super::field::{DumpValue, Fields, fields};

const IMAGE_DESC: [(&str, Kind); 10] = [
    ("type", Kind::Enum),
    ("width", Kind::Size),
    ("height", Kind::Size),
    ("depth", Kind::Size),
    ("array_size", Kind::Size),
    ("row_pitch", Kind::Size),
    ("slice_pitch", Kind::Size),
    ("mip_levels", Kind::Uint),
    ("samples", Kind::Uint),
    ("mem_object", Kind::Address),
];

const DISPATCH_CONFIG: [(&str, Kind); 8] = [
    ("command", Kind::Address),
    ("work_dim", Kind::Uint),
    ("args", Kind::Address),
    ("svm_args", Kind::Address),
    ("exec_infos", Kind::Address),
    ("global_work_offset", Kind::Triple),
    ("global_work_size", Kind::Triple),
    ("local_work_size", Kind::Triple),
];

pub fn show(kind: Kind, value: &Value) -> DumpValue {
    match value {
        Value::Null => DumpValue::Null,
        Value::Int(number) => show_number(kind, *number),
        Value::Object(id) => (*id).into(),
        Value::Bytes(bytes) => show_bytes(kind, bytes),
        Value::List(items) => show_list(kind, items),
        Value::Data(data) => data.into(),
        Value::Memory(address, data) => {
            fields! { address: DumpValue::address(*address), data: data }.into()
        }
        Value::Presumed(address, data) => {
            fields! { address: DumpValue::address(*address), presumed_data: data }.into()
        }
        Value::Lookalike(bits, _) => hexadecimal(&bits.to_le_bytes()),
    }
}

/// What the driver wrote through a parameter, which as an argument shows as `out`.
pub fn show_output(kind: Kind, value: &Value) -> DumpValue {
    match kind {
        Kind::OutUint | Kind::OutUlong | Kind::OutSize | Kind::OutSyncPoint => {
            show(Kind::Size, value)
        }
        _ => show(kind, value),
    }
}

fn show_number(kind: Kind, number: u64) -> DumpValue {
    match kind {
        Kind::Uint | Kind::Size => number.into(),
        Kind::Int => (number as i32).into(),
        Kind::Bool => (number != 0).into(),
        Kind::Enum => match names::constant(number) {
            Some(name) => DumpValue::Symbol(name.into()),
            None => DumpValue::Symbol(format!("{number:#x}").into()),
        },
        Kind::Bits(family) => DumpValue::Symbol(names::flags(family, number).into()),
        // Of these, the trace holds only that they were not null.
        Kind::Opaque | Kind::Callback(_) => DumpValue::Symbol("given".into()),
        _ if kind.is_output() => DumpValue::Symbol("out".into()),
        _ => DumpValue::address(number),
    }
}

fn show_bytes(kind: Kind, bytes: &[u8]) -> DumpValue {
    let text = |bytes| DumpValue::Text(String::from_utf8_lossy(bytes).into_owned());
    match (kind, bytes) {
        (Kind::Text, _) => text(bytes),
        (Kind::Answer, [characters @ .., 0]) if is_text(characters) => text(characters),
        (Kind::Answer, _) => query::number(bytes).map_or_else(|| hexadecimal(bytes), Into::into),
        (Kind::OutArray(width, counter), _) => {
            let elements = bytes.chunks_exact(width.into()).filter_map(query::number);
            elements.map(|element| show_element(width, counter, element)).collect()
        }
        _ => hexadecimal(bytes),
    }
}

/// The table tells its arrays apart only by their shape: statuses, image formats, or sizes.
fn show_element(width: u8, counter: Arg, element: u64) -> DumpValue {
    match (width, counter) {
        (4, _) => DumpValue::Symbol(names::status(element as i32)),
        (_, Arg::num_entries) => {
            let halves = [element & u64::from(u32::MAX), element >> u32::BITS];
            show_list(Kind::ImageFormat, &halves.map(Value::Int))
        }
        _ => element.into(),
    }
}

/// A query's answer has no type in the table. No number that a driver gives reads as text.
fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes)
        .is_ok_and(|text| text.chars().all(|c| !c.is_control() || c.is_whitespace()))
}

fn show_list(kind: Kind, items: &[Value]) -> DumpValue {
    let each = |kind| items.iter().map(|item| show(kind, item)).collect();
    let named = |parts| record(parts, items);
    match kind {
        Kind::Sizes(_) | Kind::Triple | Kind::SyncPoints | Kind::Enums(_) => each(Kind::Size),
        Kind::Texts(_) => each(Kind::Text),
        Kind::DispatchConfigs => {
            items.iter().map(|config| record(&DISPATCH_CONFIG, config.list())).collect()
        }
        // What an import is like.
        Kind::OutStatus if items.len() == 1 => named(&[("size", Kind::Size)]),
        Kind::OutStatus => {
            named(&[("image_format", Kind::ImageFormat), ("image_desc", Kind::ImageDesc)])
        }
        Kind::BufferRegion => named(&[("origin", Kind::Size), ("size", Kind::Size)]),
        Kind::ImageFormat => named(&[("order", Kind::Enum), ("type", Kind::Enum)]),
        Kind::ImageDesc => named(&IMAGE_DESC),
        Kind::Properties | Kind::ContextProperties => DumpValue::Record(
            items.chunks_exact(2).map(|pair| property(&pair[0], &pair[1])).collect(),
        ),
        Kind::Partition => {
            let kinds = std::iter::once(Kind::Enum).chain(std::iter::repeat(Kind::Size));
            kinds.zip(items).map(|(kind, item)| show(kind, item)).collect()
        }
        _ => each(Kind::Address),
    }
}

fn record(parts: &[(&'static str, Kind)], items: &[Value]) -> DumpValue {
    let fields = parts.iter().zip(items).map(|(&(name, kind), item)| (name, show(kind, item)));
    DumpValue::Record(fields.collect())
}

fn property(key: &Value, value: &Value) -> (String, DumpValue) {
    let kind = match u32::try_from(key.int()) {
        Ok(cl::CL_QUEUE_PROPERTIES) => Kind::Bits(Flags::QueueFlags),
        Ok(cl::CL_SAMPLER_ADDRESSING_MODE | cl::CL_SAMPLER_FILTER_MODE) => Kind::Enum,
        _ => Kind::Size,
    };
    (show_number(Kind::Enum, key.int()).to_string(), show(kind, value))
}

/// The bytes in their order in memory, as `<2a000000>`.
fn hexadecimal(bytes: &[u8]) -> DumpValue {
    DumpValue::Symbol(format!("<{}>", hex(bytes)).into())
}
