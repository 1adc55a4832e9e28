//! The checks. Each has its device code in a `.cl` file, and a module with the text that it adds to
//! a source, what it needs from the host, and the words for its findings.

mod arithmetic;
mod barriers;
mod bounds;
pub mod control;
pub mod floats;
pub mod guards;
pub mod loops;
pub mod races;
mod uniformity;
pub mod uninitialized;

use cltape_analyzer::{Finding, Launched, Rule, kernel_rules as rules};
use cltape_source::syntax::Space;

use crate::catalog::{Catalog, Object, Site};
use crate::log::{FAULTS, Fault, MOST_COUNTED, RECORDS, Record};
use crate::rewrite::Traits;

/// The bits of an access's mode.
pub const READS: u32 = 1;
pub const WRITES: u32 = 2;
pub const ATOMIC: u32 = 4;
/// Not every byte of its extent is touched.
pub const SPARSE: u32 = 8;
const GLOBAL: u32 = 32;
const LOCAL: u32 = 64;
const CONSTANT: u32 = 128;
const PRIVATE: u32 = 256;

/// The flags beside a launch's number.
pub const TIMED: u64 = 1 << 32;
/// The arguments are all the global memory that a pointer can rightly point to.
pub const KNOWS_GLOBAL: u64 = 1 << 33;

const DEVICE_CODE: [&str; 9] = [
    include_str!("context.cl"),
    include_str!("bounds.cl"),
    include_str!("races.cl"),
    include_str!("uninitialized.cl"),
    include_str!("floats.cl"),
    include_str!("arithmetic.cl"),
    include_str!("barriers.cl"),
    include_str!("loops.cl"),
    include_str!("access.cl"),
];

/// Those that are compiled in. Bounds and alignment always are, as they keep the device alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Checks {
    pub races: bool,
    pub uninitialized: bool,
    pub barriers: bool,
    pub floats: bool,
    pub arithmetic: bool,
    /// Whether loops count their steps, which they do only to explain a hang.
    pub loops: bool,
}

/// A launch that a finding names.
pub struct Cited {
    pub site: cltape_analyzer::Site,
    pub launched: Launched,
    pub traits: Traits,
}

/// A record of the log, with what its numbers stand for.
pub struct Logged<'a> {
    pub record: &'a Record,
    pub site: &'a Site,
    pub object: Option<&'a Object>,
    pub kernel: &'a str,
    pub cited: &'a Cited,
    pub catalog: &'a Catalog,
}

impl Cited {
    pub fn add_to(&self, finding: Finding) -> Finding {
        let (kernel, launch) = (Some(self.launched.kernel.clone()), Some(self.launched.launch));
        Finding {
            kernel,
            launch,
            sites: vec![self.site.clone()],
            launches: vec![self.launched.clone()],
            ..finding
        }
    }
}

impl Checks {
    /// Without the program's data, its numbers mean nothing.
    pub fn new(allowed: &[&Rule], has_data: bool) -> Self {
        let applies = |rule: &Rule| allowed.iter().all(|other| other.name != rule.name);
        Self {
            races: applies(&rules::DATA_RACE),
            uninitialized: applies(&rules::UNINITIALIZED_VALUE),
            barriers: applies(&rules::BARRIER_DIVERGENCE),
            floats: has_data && applies(&rules::NOT_A_NUMBER),
            arithmetic: has_data && applies(&rules::UNDEFINED_ARITHMETIC),
            loops: false,
        }
    }

    /// Local memory has cells for both checks.
    pub fn watches(self) -> bool {
        self.races || self.uninitialized
    }
}

pub fn space_flag(space: Space) -> u32 {
    match space {
        Space::Global => GLOBAL,
        Space::Local => LOCAL,
        Space::Constant => CONSTANT,
        Space::Private => PRIVATE,
        Space::Generic => GLOBAL | LOCAL | PRIVATE,
    }
}

/// What stands before a rewritten source: the numbers that both sides know, and the device's code.
pub fn prelude(checks: Checks) -> String {
    let bits = [
        ("READS", READS),
        ("WRITES", WRITES),
        ("ATOMIC", ATOMIC),
        ("SPARSE", SPARSE),
        ("GLOBAL", GLOBAL),
        ("LOCAL", LOCAL),
        ("PRIVATE", PRIVATE),
        ("SPACES", GLOBAL | LOCAL | CONSTANT | PRIVATE),
        ("WATCHES", checks.watches().into()),
        ("MARKS", checks.uninitialized.into()),
    ];
    let numbers = [
        ("TIMED", TIMED),
        ("KNOWS_GLOBAL", KNOWS_GLOBAL),
        ("RECORDS", RECORDS),
        ("FAULTS", FAULTS.len() as u64),
        ("MOST_COUNTED", MOST_COUNTED),
        ("MOST_STEPS", loops::MOST_STEPS),
    ];
    let faults = FAULTS.iter().zip(0..).map(|((_, name), number)| (*name, number));
    let all =
        bits.map(|(name, bits)| (name, u64::from(bits))).into_iter().chain(numbers).chain(faults);
    all.map(|(name, value)| format!("#define CLTAPE_{name} {value}U\n")).collect::<String>()
        + &DEVICE_CODE.concat()
}

impl Logged<'_> {
    /// `None` for a record that is no finding by itself.
    pub fn describe(&self) -> Option<Finding> {
        Some(match self.record.fault {
            Fault::Outside => bounds::outside(self),
            Fault::OutsideMember => bounds::outside_member(self),
            Fault::OutsideImage => bounds::outside_image(self),
            Fault::Misaligned => bounds::misaligned(self),
            Fault::Race | Fault::Unfenced => races::describe(self)?,
            Fault::Divergence => barriers::describe(self),
            Fault::UnequalCopy => barriers::describe_copy(self),
            Fault::Unwritten => uninitialized::describe(self),
            Fault::Arithmetic => arithmetic::describe(self),
            Fault::Nan | Fault::Infinite | Fault::Endless | Fault::Unchecked => return None,
        })
    }

    /// The element that the record's first value is the offset of, in backticks.
    fn element(&self) -> String {
        self.object.map_or("memory".into(), |it| {
            format!("`{}`", it.element_at(self.record.values[0] as i64))
        })
    }
}
