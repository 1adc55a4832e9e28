//! Which frame a person would call the caller: the innermost that is not a mere wrapper.

use cltape_format::api::Function;
use cltape_format::notes::Caller;

use crate::names::SymbolNames;

/// Parts of the paths of code that a program uses, but that its author did not write.
const WRAPPER_PATHS: [&str; 11] = [
    "/usr/include/",
    "/usr/local/include/",
    "/usr/lib/gcc/",
    "/include/c++/",
    "/boost/compute/",
    "/opencl.hpp",
    "/cl2.hpp",
    "/cl.hpp",
    "/rustc/",
    "/rustlib/src/",
    "/.cargo/registry/",
];

/// The same by name, where there is no debug information.
const WRAPPER_NAMESPACES: [&str; 8] = [
    "cl::",
    "boost::compute::",
    "std::",
    "__gnu_cxx::",
    "core::",
    "cl3::",
    "opencl3::",
    "ocl_core::",
];

/// Chooses among consecutive frames of one module, innermost first. `None` where they only pass
/// the call on.
///
/// A stripped library has names only for its exports, so that is where its call gets named.
pub fn among(addresses: &[u64], names: &SymbolNames<'_>) -> Option<Caller> {
    if names.is_layer {
        return None;
    }
    let is_wrapper = |file: &str| WRAPPER_PATHS.iter().any(|part| file.contains(part));
    let mut nameless = None;
    for place in addresses.iter().flat_map(|&address| names.at(address)) {
        match (&place.file, place.function.as_deref()) {
            // A preloaded library of the user's, or a loader under another name.
            (_, Some(name)) if Function::named(name, || None).is_some() => nameless = None,
            (Some(file), _) if is_wrapper(&file.replace('\\', "/")) => {}
            (None, Some(name))
                if WRAPPER_NAMESPACES.iter().any(|start| name.starts_with(start)) => {}
            (None, None) => nameless = nameless.or(Some(place)),
            _ => return Some(place),
        }
    }
    nameless
}
