//! How libclang lays a type out.

use clang_sys::{CXCursor, CXType};
use cltape_format::facts::KernelParam;
use cltape_model::{Element, Field, Scalar};
use opencl_sys as cl;

use super::Cursor;

/// A struct with more runs of numbers than this is left as plain bytes.
const MAX_FIELDS: usize = 4096;

impl Cursor<'_> {
    /// A parameter, in the terms of `clGetKernelArgInfo`.
    pub fn as_kernel_param(self) -> KernelParam {
        let mut param = KernelParam {
            name: self.name(),
            type_name: self.type_spelling().replace("__private", "").trim().to_owned(),
            address_space: cl::CL_KERNEL_ARG_ADDRESS_PRIVATE,
            ..KernelParam::default()
        };
        if let Some(pointee) = self.pointee_type() {
            // SAFETY: the type is as live as the cursor, and valid.
            let (space, is_const) = unsafe {
                (call!(clang_getAddressSpace(pointee)), call!(clang_isConstQualifiedType(pointee)))
            };
            // From `clang::LangAS`.
            param.address_space = match space {
                2 => cl::CL_KERNEL_ARG_ADDRESS_LOCAL,
                3 => cl::CL_KERNEL_ARG_ADDRESS_CONSTANT,
                _ => cl::CL_KERNEL_ARG_ADDRESS_GLOBAL,
            };
            param.qualifiers = if is_const != 0 { cl::CL_KERNEL_ARG_TYPE_CONST.into() } else { 0 };
        } else if (clang_sys::CXType_Pipe..=clang_sys::CXType_OCLImage3dRW)
            .contains(&self.canonical_type().kind)
        {
            param.address_space = cl::CL_KERNEL_ARG_ADDRESS_GLOBAL;
            if (clang_sys::CXType_OCLImage1dRO..=clang_sys::CXType_OCLImage3dRO)
                .contains(&self.canonical_type().kind)
            {
                param.access = cl::CL_KERNEL_ARG_ACCESS_READ_ONLY;
            }
        } else {
            let words = param.type_name.split_whitespace();
            let bare: Vec<_> = words.filter(|word| !["const", "volatile"].contains(word)).collect();
            param.type_name = bare.join(" ");
        }
        param
    }

    /// What a declared pointer points to.
    pub fn pointee(self) -> Option<Element> {
        let pointee = self.pointee_type()?;
        // SAFETY: the type is as live as the cursor.
        unsafe { element(pointee) }
    }

    /// What a declaration holds that is no pointer.
    pub fn value(self) -> Option<Element> {
        // SAFETY: the type is as live as the cursor.
        self.pointee_type().is_none().then(|| unsafe { element(self.canonical_type()) })?
    }

    /// Whether it points to what is `const`, or in the constant address space.
    pub fn points_to_const(self) -> bool {
        self.as_kernel_param().only_reads()
    }

    pub fn points_to_pointer(self) -> bool {
        self.pointee_type().is_some_and(|pointee| pointee.kind == clang_sys::CXType_Pointer)
    }

    fn pointee_type(self) -> Option<CXType> {
        // SAFETY: the type is as live as the cursor.
        let pointee = unsafe { call!(clang_getPointeeType(self.canonical_type())) };
        (pointee.kind != clang_sys::CXType_Invalid).then_some(pointee)
    }
}

/// # Safety
///
/// `of` must belong to a live translation.
unsafe fn element(of: CXType) -> Option<Element> {
    use clang_sys::*;
    // SAFETY: the caller vouches for the type, and so for those that it is made of.
    unsafe {
        let of = call!(clang_getCanonicalType(of));
        let size = u64::try_from(call!(clang_Type_getSizeOf(of))).ok().filter(|&size| size > 0)?;
        let number =
            |scalar: fn(u8) -> Scalar| (size <= 8).then(|| Element::of(scalar(size as u8)));
        #[allow(non_upper_case_globals)]
        match of.kind {
            CXType_Half | CXType_Float16 | CXType_Float | CXType_Double => number(Scalar::Float),
            CXType_Char_S..=CXType_LongLong | CXType_Enum => number(Scalar::Signed),
            CXType_Bool..=CXType_ULongLong | CXType_Pointer => number(Scalar::Unsigned),
            CXType_ExtVector | CXType_Vector | CXType_ConstantArray => {
                let part = element(call!(clang_getElementType(of)))?;
                let count = u64::try_from(call!(clang_getNumElements(of))).ok()?;
                if let ([only], []) = (&part.fields[..], &part.names[..])
                    && only.count * only.scalar.size() == part.size
                {
                    return Some(Element {
                        size,
                        ..Element::array(only.scalar, only.count * count)
                    });
                }
                let mut array = Element { size, fields: Vec::new(), names: Vec::new() };
                for at in 0..count {
                    append(&mut array, &part, at * part.size, &format!("[{at}]"))?;
                }
                Some(array)
            }
            CXType_Record => {
                let mut members = Vec::<CXCursor>::new();
                call!(clang_Type_visitFields(of, collect, (&raw mut members).cast()));
                let (mut record, mut end) = (Element { size, fields: vec![], names: vec![] }, 0);
                for member in members {
                    let offset =
                        u64::try_from(call!(clang_Cursor_getOffsetOfField(member))).ok()? / 8;
                    let part = element(call!(clang_getCursorType(member)))?;
                    // Nothing says which member of a union was written.
                    if offset < end {
                        return Some(Element::array(Scalar::Unsigned(1), size));
                    }
                    append(&mut record, &part, offset, &Cursor::new(member).name())?;
                    end = offset + part.size;
                }
                Some(record)
            }
            _ => None,
        }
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

extern "C" fn collect(
    member: CXCursor,
    list: clang_sys::CXClientData,
) -> clang_sys::CXVisitorResult {
    // SAFETY: `element` passed its list, which it does not touch until libclang returns.
    unsafe { (*list.cast::<Vec<CXCursor>>()).push(member) };
    clang_sys::CXVisit_Continue
}
