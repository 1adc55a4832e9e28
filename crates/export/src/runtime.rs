//! The fixed files of a folder. It gets only those that its trace needs.

use std::collections::BTreeSet;

use crate::Result;
use crate::files::Files;

/// A header of `runtime/`, with the sources behind it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runtime {
    Repro,
    Compare,
    DeviceLists,
    Edits,
    Extensions,
    FineGrain,
    LocalSize,
    Pointers,
    Printed,
    Processes,
    ZeroCopy,
}

macro_rules! texts {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../runtime/", $name)))),*] };
}

impl Runtime {
    pub fn name(self) -> &'static str {
        self.texts()[0].0.trim_end_matches(".h")
    }

    fn texts(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Repro => texts!("repro.h" "repro.c" "devices.c" "data.c"),
            Self::Compare => texts!("compare.h" "compare.c" "fresh.c" "numbers.h" "numbers.c"),
            Self::DeviceLists => texts!("device_lists.h" "device_lists.c"),
            Self::Edits => texts!("edits.h" "edits.c"),
            Self::Extensions => texts!("extensions.h" "extensions.c"),
            Self::FineGrain => texts!("fine_grain.h" "fine_grain.c"),
            Self::LocalSize => texts!("local_size.h" "local_size.c"),
            Self::Pointers => texts!("pointers.h" "pointers.c"),
            Self::Printed => texts!("printed.h" "printed.c"),
            Self::Processes => texts!("processes.h" "processes.c"),
            Self::ZeroCopy => texts!("zero_copy.h" "zero_copy.c"),
        }
    }
}

pub fn write(modules: &BTreeSet<Runtime>, files: &Files<'_>) -> Result {
    for (name, text) in texts!("Makefile" "CMakeLists.txt") {
        files.write(name, text.as_bytes())?;
    }
    let mut texts = modules.iter().flat_map(|module| module.texts());
    texts.try_for_each(|(name, text)| files.write(&format!("runtime/{name}"), text.as_bytes()))
}
