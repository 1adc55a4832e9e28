//! The macros by which a device's compiler chooses among the branches of a source.

use std::collections::BTreeSet;

use cltape_format::api::Version;
use cltape_format::device::DeviceInfo;

use crate::options::{self, Kind, Vetted};
use crate::preprocessing::is_integer;
use crate::{DeviceMacros, Unit};

/// Each name gets so many bytes of a probe's answer. A longer expansion is cut.
const SLOT: usize = 64;

/// A kernel that spells the expansions of these names. It takes a buffer of zeros, and one
/// work-item.
#[derive(Debug, Default)]
pub struct MacroProbe(pub BTreeSet<String>);

impl MacroProbe {
    pub const KERNEL: &str = "cltape_probe";

    pub fn source(&self) -> String {
        let lines = self.0.iter().enumerate().map(|(index, name)| {
            format!(
                "#ifdef {name}\n    cltape_copy(cltape_out + {}, CLTAPE_SPELL({name}));\n#endif\n",
                index * SLOT
            )
        });
        format!(
            "#define CLTAPE_SLOT {SLOT}\n{}kernel void {}(global char *cltape_out)\n{{\n{}}}\n",
            include_str!("macro_probe.cl"),
            Self::KERNEL,
            lines.collect::<String>()
        )
    }

    /// The size of its buffer.
    pub fn size(&self) -> usize {
        self.0.len() * SLOT
    }

    pub fn read(&self, answer: &[u8]) -> DeviceMacros {
        self.0.iter().cloned().zip(answer.chunks(SLOT).map(expansion)).collect()
    }
}

fn expansion(slot: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(slot.strip_prefix(b"(")?.split(|&byte| byte == 0).next()?);
    // What is cut is no integer.
    Some(text.strip_suffix(')').filter(|_| text.len() < SLOT - 1).unwrap_or("...").to_owned())
}

impl Unit {
    /// The names that it tests, and that its options leave to the device.
    pub fn device_names(&self) -> BTreeSet<String> {
        let mut names = self.tested_names();
        for option in options::split(&self.options) {
            option.kind.macro_name().map(|name| names.remove(name));
        }
        names
    }

    /// Its options that may reach a driver and can make that define macros.
    pub fn device_options(&self) -> String {
        let kept = Vetted::new(&self.options).kept.into_iter();
        options::join(
            kept.filter(|it| it.kind.macro_name().is_none() && !it.text.starts_with("-W")),
        )
    }

    /// What the specification has a device define of those names. Drivers define more.
    pub fn expected_macros(&self, device: &DeviceInfo) -> DeviceMacros {
        let number = |it: &str| Version::from_number(&it.replace('_', ".")).map(Version::in_macro);
        let standard =
            options::split(&self.options).into_iter().rev().find_map(|it| match it.kind {
                Kind::Standard(standard) => number(standard.strip_prefix("CL")?),
                _ => None,
            });
        let version = device.version().map(Version::in_macro);
        let expect = |name: &str| match name {
            "__OPENCL_VERSION__" => version,
            "__OPENCL_C_VERSION__" => standard.or(version.min(Some(120))),
            "__ENDIAN_LITTLE__" => cfg!(target_endian = "little").then_some(1),
            "__IMAGE_SUPPORT__" => {
                (device.number("CL_DEVICE_IMAGE_SUPPORT") == Some(1)).then_some(1)
            }
            "__FAST_RELAXED_MATH__" => self.options.contains("-cl-fast-relaxed-math").then_some(1),
            _ if device.has_extension(name) => Some(1),
            _ => number(name.strip_prefix("CL_VERSION_")?),
        };
        let names = self.device_names().into_iter();
        names.map(|name| (name.clone(), expect(&name).map(|it| it.to_string()))).collect()
    }

    /// The directives that make clang take the branches of a device with these macros. One that is
    /// no integer can only be tested for being defined.
    pub(crate) fn imitate(&self, macros: &DeviceMacros) -> String {
        let lines = self.device_names().into_iter().map(|name| match macros.get(&name) {
            Some(Some(value)) if is_integer(value) => {
                format!("#undef {name}\n#define {name} {value}\n")
            }
            Some(Some(_)) => format!("#ifndef {name}\n#define {name} {name}\n#endif\n"),
            _ => format!("#undef {name}\n"),
        });
        lines.collect()
    }
}

/// Directives that compile only where each of these macros is as given. The values are integers.
pub fn macro_assertions(macros: &DeviceMacros) -> String {
    let lines = macros.iter().map(|(name, value)| match value {
        Some(value) => {
            format!("#if !defined {name} || {name} + 0 != {value}\n#error {name} is not {value}\n#endif\n")
        }
        None => format!("#ifdef {name}\n#error {name} is defined\n#endif\n"),
    });
    lines.collect()
}
