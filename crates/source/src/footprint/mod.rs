//! How much private memory each kernel needs, by its source.
//!
//! The figure errs on the low side. It is the most that is alive at one time, as if the compiler
//! reused all the memory that it could, and it leaves out temporaries and spills.

mod atomics;
mod call_graph;
mod damage;
mod function;
pub(crate) mod groups;
mod numbers;
mod parameters;
mod parsed;
mod switches;
mod touches;
mod usage;

use std::fmt;
use std::ops::Range;

use cltape_format::facts::KernelParam;
use cltape_model::Element;
use serde::{Deserialize, Serialize};

use crate::virtual_files::VirtualFiles;
use crate::{Error, Target, Unit};
pub use atomics::Atomics;
use call_graph::CallGraph;
pub use numbers::{NumberRole, NumberUse};
use parsed::Parsed;
pub use switches::Switch;
pub use touches::{Direction, Touch};
pub use usage::Usage;

/// The private memory of one kernel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelFootprint {
    pub name: String,
    pub location: Location,
    /// Bytes for each work-item, along the chain of calls that needs the most.
    pub private_bytes: u64,
    /// The variables that add up to `private_bytes`, largest first.
    pub variables: Vec<Variable>,
    /// Its own `local` variables that it uses, largest first.
    pub locals: Vec<Variable>,
    /// Whether the kernel, or anything that it calls, has a work-group barrier.
    pub has_barrier: bool,
    /// What `private_bytes` does not account for. Empty where the figure is whole.
    pub unknowns: Vec<Unknown>,
    /// As a driver would describe them. Of access qualifiers, only an image's `read_only` is there.
    pub params: Vec<KernelParam>,
    /// What each parameter points to, where it is a pointer to numbers.
    pub pointees: Vec<Option<Element>>,
    /// What each parameter holds, where it is passed by value and made of numbers.
    pub values: Vec<Option<Element>>,
    /// What it does through each parameter.
    pub usages: Vec<Usage>,
    /// The first loads and stores through each, in the order of the source.
    pub touches: Vec<Touch>,
    /// What it does with the value of each.
    pub numbers: Vec<NumberUse>,
    /// Those of the kernel, and of anything that it calls.
    pub atomics: Atomics,
}

impl KernelFootprint {
    /// The variables without scalars and vectors, which live in registers.
    pub fn arrays(&self) -> impl Iterator<Item = &Variable> {
        const LARGEST_VECTOR: u64 = 128;
        self.variables.iter().filter(|v| v.bytes > LARGEST_VECTOR || v.type_spelling.ends_with(']'))
    }

    pub fn local_bytes(&self) -> u64 {
        total_bytes(&self.locals)
    }

    pub fn array_bytes(&self) -> u64 {
        total_bytes(self.arrays())
    }
}

fn total_bytes<'v>(variables: impl IntoIterator<Item = &'v Variable>) -> u64 {
    variables.into_iter().map(|variable| variable.bytes).fold(0, u64::saturating_add)
}

/// A private or local variable, or a struct that is passed by value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// The type with macros expanded and typedefs kept, such as `real[64][8]`.
    pub type_spelling: String,
    pub bytes: u64,
    pub function: String,
    pub location: Location,
}

/// Something that could not be sized.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unknown {
    pub reason: String,
    pub location: Option<Location>,
}

/// A name in the source, or the use of the macro that produced it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// An included file's recorded path, a named header's name, or [`crate::SOURCE_LABEL`].
    pub file: String,
    /// Counted from 1, ignoring `#line`.
    pub line: u32,
    /// In bytes, counted from 1.
    pub column: u32,
    /// The line, or of a very long one the part around the name. It is a stranger's text.
    pub line_text: String,
    /// Where the name is in `line_text`, on character boundaries.
    pub span: Range<usize>,
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.location {
            Some(Location { file, line, .. }) => write!(f, "{file}:{line}: {}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

pub(crate) fn measure(
    files: &VirtualFiles<'_>,
    units: &[Unit],
    target: &Target,
) -> Result<Vec<KernelFootprint>, Error> {
    let compiled = units.iter().map(|unit| files.compile(unit, target));
    let compiled = compiled.collect::<Result<Vec<_>, _>>()?;
    let parsed: Vec<_> = units.iter().zip(&compiled).map(|(u, c)| Parsed::new(u, c)).collect();

    let kernels = CallGraph::new(&parsed).kernels();
    match parsed.iter().find_map(Parsed::first_error) {
        Some(error) if kernels.is_empty() => Err(Error::DoesNotCompile(error.to_string())),
        _ => Ok(kernels),
    }
}
