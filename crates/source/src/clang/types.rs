//! Types, and how libclang lays them out.

use std::marker::PhantomData;

use clang_sys::*;
use cltape_model::{Element, Field, Scalar};
use itertools::Itertools;

use super::Cursor;
use super::library::take_string;
use crate::syntax::Space;

/// A struct with more runs of numbers than this is left as plain bytes.
const MAX_FIELDS: usize = 4096;

/// A type of a live translation, with its typedefs resolved.
#[derive(Clone, Copy)]
pub(crate) struct ClangType<'t> {
    raw: CXType,
    translation: PhantomData<&'t ()>,
}

#[allow(non_upper_case_globals)]
impl<'t> ClangType<'t> {
    /// `raw` comes from a cursor or a type that lives for `'t`.
    pub(super) fn new(raw: CXType) -> Self {
        let given = Self { raw, translation: PhantomData };
        Self { raw: ask!(given, clang_getCanonicalType), ..given }
    }

    fn valid(raw: CXType) -> Option<Self> {
        (raw.kind != CXType_Invalid).then(|| Self::new(raw))
    }

    /// It means nothing if the type has errors.
    pub fn size(self) -> Option<u64> {
        ask!(self, clang_Type_getSizeOf).try_into().ok()
    }

    pub fn alignment(self) -> Option<u64> {
        ask!(self, clang_Type_getAlignOf).try_into().ok()
    }

    pub fn is_const(self) -> bool {
        ask!(self, clang_isConstQualifiedType) != 0
    }

    pub fn is_volatile(self) -> bool {
        ask!(self, clang_isVolatileQualifiedType) != 0
    }

    /// A declaration with errors may be given none, which counts as private.
    pub fn space(self) -> Space {
        // From `clang::LangAS`. The query needs a valid type.
        match Self::valid(self.raw).map(|of| ask!(of, clang_getAddressSpace)) {
            None | Some(0 | 4) => Space::Private,
            Some(2) => Space::Local,
            Some(3) => Space::Constant,
            Some(5) => Space::Generic,
            Some(_) => Space::Global,
        }
    }

    pub fn pointee(self) -> Option<Self> {
        Self::valid(ask!(self, clang_getPointeeType))
    }

    pub fn array_element(self) -> Option<Self> {
        Self::valid(ask!(self, clang_getArrayElementType))
    }

    pub fn is_record(self) -> bool {
        self.raw.kind == CXType_Record
    }

    pub fn holds_array(self) -> bool {
        self.array_element().is_some()
            || (self.is_record() && self.members().iter().any(|member| member.ty().holds_array()))
    }

    pub fn is_image(self) -> bool {
        (CXType_OCLImage1dRO..=CXType_OCLImage3dRW).contains(&self.raw.kind)
    }

    pub fn is_read_only_image(self) -> bool {
        (CXType_OCLImage1dRO..=CXType_OCLImage3dRO).contains(&self.raw.kind)
    }

    pub fn is_pipe(self) -> bool {
        self.raw.kind == CXType_Pipe
    }

    /// For a scalar or a vector, its components and their count.
    pub fn number(self) -> Option<(Scalar, u64)> {
        let scalar = match self.raw.kind {
            CXType_Half | CXType_Float16 | CXType_Float | CXType_Double => Scalar::Float,
            CXType_Char_S..=CXType_LongLong | CXType_Enum => Scalar::Signed,
            CXType_Bool..=CXType_ULongLong => Scalar::Unsigned,
            CXType_ExtVector | CXType_Vector => {
                let (part, count) = self.parts()?;
                return Some((part.number()?.0, count));
            }
            _ => return None,
        };
        self.size().filter(|size| (1..=8).contains(size)).map(|size| (scalar(size as u8), 1))
    }

    /// Without qualifiers.
    pub fn name(self) -> String {
        if let Some((scalar, count)) = self.number() {
            return Element::array(scalar, count).to_string();
        }
        let spelling = ask!(self, clang_getTypeSpelling);
        // SAFETY: the string is handed over.
        let spelling = unsafe { take_string(spelling) };
        let is_own = |word: &&str| !word.starts_with("__") && !["const", "volatile"].contains(word);
        spelling.split(" (").next().unwrap_or_default().split(' ').filter(is_own).join(" ")
    }

    fn parts(self) -> Option<(Self, u64)> {
        Self::valid(ask!(self, clang_getElementType))
            .zip(ask!(self, clang_getNumElements).try_into().ok())
    }

    /// The members of a struct or a union.
    pub fn members(self) -> Vec<Cursor<'t>> {
        extern "C" fn collect(member: CXCursor, list: CXClientData) -> CXVisitorResult {
            // SAFETY: the list is not touched until libclang returns, and the member belongs to the
            // translation of the type.
            unsafe { (*list.cast::<Vec<Cursor>>()).push(Cursor::new(member)) };
            CXVisit_Continue
        }
        let mut members = Vec::<Cursor>::new();
        // SAFETY: the type is live, and `collect` takes this list.
        unsafe { call!(clang_Type_visitFields(self.raw, collect, (&raw mut members).cast())) };
        members
    }

    /// Up to `most` floating-point scalars and vectors in it, each with its path, such as
    /// `.at[2].x`. Nothing says which member of a union was written, so those have none.
    pub fn floats(self, most: usize) -> Vec<(String, Self)> {
        let parts: Vec<_> = match (self.number(), self.parts()) {
            (Some((Scalar::Float(_), _)), _) => return vec![(String::new(), self)],
            (Some(_), _) => return Vec::new(),
            (_, Some((part, count))) => {
                (0..count).take(most).map(|at| (format!("[{at}]"), part)).collect()
            }
            _ if self.members().iter().skip(1).any(|it| it.offset() == Some(0)) => Vec::new(),
            _ => self.members().iter().map(|it| (format!(".{}", it.name()), it.ty())).collect(),
        };
        let inner = parts.into_iter().flat_map(|(step, part)| {
            let step = step.trim_end_matches('.').to_owned();
            part.floats(most).into_iter().map(move |(path, float)| (format!("{step}{path}"), float))
        });
        inner.take(most).collect()
    }

    /// The numbers that it is made of.
    pub fn element(self) -> Option<Element> {
        let size = self.size().filter(|&size| size > 0)?;
        let mut whole = Element { size, fields: Vec::new(), names: Vec::new() };
        if let Some((scalar, count)) = self.number() {
            return Some(Element { size, ..Element::array(scalar, count) });
        } else if self.raw.kind == CXType_Pointer {
            return Some(Element::of(Scalar::Unsigned(size as u8)));
        } else if self.is_record() {
            let mut end = 0;
            for member in self.members() {
                let (offset, part) = (member.offset()?, member.ty().element()?);
                // Nothing says which member of a union was written.
                if offset < end {
                    return Some(Element::array(Scalar::Unsigned(1), size));
                }
                append(&mut whole, &part, offset, &member.name())?;
                end = offset + part.size;
            }
            return Some(whole);
        }
        let (part, count) = self.parts()?;
        let part = part.element()?;
        if let ([only], []) = (&part.fields[..], &part.names[..])
            && only.count * only.scalar.size() == part.size
        {
            return Some(Element { size, ..Element::array(only.scalar, only.count * count) });
        }
        (0..count)
            .try_for_each(|at| append(&mut whole, &part, at * part.size, &format!("[{at}]")))?;
        Some(whole)
    }
}

/// Adds the fields of a member or of an array's element. `None` where they become too many.
fn append(whole: &mut Element, part: &Element, offset: u64, name: &str) -> Option<()> {
    for (at, field) in part.fields.iter().enumerate() {
        let inner = part.names.get(at).map_or("", String::as_str);
        let is_joined = name.is_empty() || inner.is_empty() || inner.starts_with('[');
        whole.names.push(format!("{name}{}{inner}", if is_joined { "" } else { "." }));
        whole.fields.push(Field { offset: field.offset + offset, ..*field });
    }
    (whole.fields.len() <= MAX_FIELDS).then_some(())
}
