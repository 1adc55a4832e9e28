//! The parts of a function, and a kernel's parameters as a driver would describe them.

use cltape_format::facts::KernelParam;
use cltape_model::Element;
use itertools::Itertools;
use opencl_sys as cl;

use super::{Cursor, CursorKind};
use crate::syntax::Space;

impl Cursor<'_> {
    pub fn body(self) -> Option<Self> {
        self.children().into_iter().rfind(|child| child.kind() == CursorKind::Block)
    }

    pub fn parameters(self) -> impl Iterator<Item = Self> {
        self.children().into_iter().filter(|child| child.kind() == CursorKind::Parameter)
    }

    /// libclang exposes the `kernel` qualifier only as a nameless attribute.
    pub fn is_kernel(self) -> bool {
        let mut attributes = self.children();
        attributes.retain(|child| child.kind() == CursorKind::Attribute);
        attributes.iter().any(|a| matches!(a.token().as_deref(), Some("kernel" | "__kernel")))
    }

    /// A parameter, in the terms of `clGetKernelArgInfo`.
    pub fn as_kernel_param(self) -> KernelParam {
        let mut param = KernelParam {
            name: self.name(),
            type_name: self.type_spelling().replace("__private", "").trim().to_owned(),
            address_space: cl::CL_KERNEL_ARG_ADDRESS_PRIVATE,
            ..KernelParam::default()
        };
        let ty = self.ty();
        if let Some(pointee) = ty.pointee() {
            param.address_space = match pointee.space() {
                Space::Local => cl::CL_KERNEL_ARG_ADDRESS_LOCAL,
                Space::Constant => cl::CL_KERNEL_ARG_ADDRESS_CONSTANT,
                _ => cl::CL_KERNEL_ARG_ADDRESS_GLOBAL,
            };
            param.qualifiers =
                if pointee.is_const() { cl::CL_KERNEL_ARG_TYPE_CONST.into() } else { 0 };
        } else if ty.is_pipe() || ty.is_image() {
            param.address_space = cl::CL_KERNEL_ARG_ADDRESS_GLOBAL;
            if ty.is_read_only_image() {
                param.access = cl::CL_KERNEL_ARG_ACCESS_READ_ONLY;
            }
        } else {
            let words = param.type_name.split_whitespace();
            param.type_name = words.filter(|word| !["const", "volatile"].contains(word)).join(" ");
        }
        param
    }

    /// What a declared pointer points to.
    pub fn pointee(self) -> Option<Element> {
        self.ty().pointee()?.element()
    }

    /// What a declaration holds that is no pointer.
    pub fn value(self) -> Option<Element> {
        if self.is_pointer() { None } else { self.ty().element() }
    }

    /// Whether it points to what is `const`, or in the constant address space.
    pub fn points_to_const(self) -> bool {
        self.as_kernel_param().only_reads()
    }

    pub fn points_to_pointer(self) -> bool {
        self.ty().pointee().is_some_and(|pointee| pointee.pointee().is_some())
    }
}
