//! One argument of a launch, and the memory that it points to.

use std::ops::RangeInclusive;
use std::rc::Rc;

use cltape_edit::MemoryRange;
use cltape_format::layout::Layout;
use cltape_model::{Access, ArgumentKind, Element, Scalar, TypedParam};
use serde::Serialize;

use super::Array;
use super::statistics::Contents;
use crate::Result;
use crate::launches::FoundLaunch;

#[derive(Debug, Serialize)]
pub struct ArgumentView {
    pub(super) index: u64,
    pub name: String,
    #[serde(rename = "type")]
    pub(super) type_name: String,
    /// Such as `buffer of 4 MiB`, or a value as text.
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) value: Option<serde_json::Value>,
    /// Whether nothing had written it yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub uninitialized: bool,
    #[serde(flatten)]
    pub(super) contents: Option<Contents>,
    /// Where the contents come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The contents, if just this argument was asked for.
    #[serde(skip)]
    pub array: Option<Array>,
    #[serde(skip)]
    pub(super) memory: Option<ArgumentMemory>,
}

/// What an argument points to.
#[derive(Debug)]
pub(super) struct ArgumentMemory {
    pub(super) range: MemoryRange,
    /// Where its elements lie in the range. An image of a buffer can have gaps between its rows.
    layout: Layout,
    /// Without bytes.
    array: Array,
}

impl ArgumentView {
    pub fn has_nan(&self) -> bool {
        self.contents.as_ref().is_some_and(|contents| contents.all.nan > 0)
    }

    pub(super) fn new(
        found: FoundLaunch<'_>,
        index: u64,
        kind: &ArgumentKind,
        param: Option<&TypedParam>,
        read_as: Option<&(String, Element)>,
    ) -> Self {
        let FoundLaunch { launch, command, .. } = found;
        let is_own = |access: &&Access| {
            command
                .argument_of(access)
                .is_some_and(|it| (it.0.number, it.1) == (launch.number, index))
        };
        let memory = command.accesses.iter().find(is_own);
        let memory = memory.and_then(|access| ArgumentMemory::new(found, access, param, read_as));
        let value = match (kind, param.and_then(|param| param.element.as_ref())) {
            _ if memory.is_some() => None,
            (ArgumentKind::Bytes(bytes), Some(element)) if element.size == bytes.len() as u64 => {
                Some(element.to_json(bytes))
            }
            (ArgumentKind::Null, _) => Some(serde_json::Value::Null),
            _ => Some(kind.describe(param).into()),
        };
        let declared = param.map(TypedParam::type_name).unwrap_or_default();
        Self {
            index,
            name: param.and_then(TypedParam::name).map_or(format!("arg{index}"), String::from),
            type_name: memory.as_ref().map_or(declared, |memory| memory.array.type_name.clone()),
            description: kind.describe(param),
            value,
            uninitialized: false,
            contents: None,
            origin: None,
            array: None,
            memory,
        }
    }
}

impl ArgumentMemory {
    /// `None` for a pipe.
    fn new(
        found: FoundLaunch<'_>,
        access: &Access,
        param: Option<&TypedParam>,
        read_as: Option<&(String, Element)>,
    ) -> Option<Self> {
        let (allocation, through, command) = (access.allocation()?, access.through?, found.command);
        let layout = match through.image {
            Some(image) if allocation.size > Some(image.bytes()) => {
                image.initial_layout(through.start)
            }
            _ => Layout::linear(
                through.start,
                access.layout.extent().end.checked_sub(through.start)?,
            ),
        }?;
        let declared = match through.image {
            Some(image) => Element::of_pixel(&image).map(|pixel| (pixel.to_string(), pixel)),
            None => param.and_then(|param| Some((param.type_name(), param.element.clone()?))),
        };
        let bytes = || ("uchar".to_owned(), Element::of(Scalar::Unsigned(1)));
        let (type_name, element) = read_as.cloned().or(declared).unwrap_or_else(bytes);
        let range = MemoryRange {
            process: found.process_number,
            allocation: Rc::clone(allocation),
            queue: command.queue?,
            bytes: layout.extent(),
        };
        range.can_transfer().then_some(Self {
            layout: layout.moved_to(0)?,
            array: Array { type_name, element, image: through.image, first: 0, bytes: Vec::new() },
            range,
        })
    }

    /// The wanted elements, from all bytes of the range.
    pub fn select(&self, all: &[u8], elements: Option<&RangeInclusive<u64>>) -> Result<Array> {
        let runs =
            self.layout.runs().filter_map(|run| all.get(run.start as usize..run.end as usize));
        let array = Array { bytes: runs.collect::<Vec<_>>().concat(), ..self.array.clone() };
        match elements {
            Some(elements) => array.part(elements),
            None => Ok(array),
        }
    }
}
