//! What is in doubt about a difference, and how that is told.

use std::rc::Rc;

use cltape_compare::{Difference, OrderedBy};
use cltape_model::text::Count;

use crate::Outcome;

#[derive(Debug, Default)]
pub struct Discrepancy {
    /// `None` where the recorded bytes are missing.
    pub difference: Option<Difference>,
    pub cause: Option<Cause>,
}

#[derive(Debug)]
pub enum Cause {
    /// The device left them unwritten, and this other one writes what was recorded.
    WrittenElsewhere {
        by: String,
    },
    /// The device left them unwritten, and nothing shows what the recorded one did.
    Unwritten {
        idle: Option<Rc<str>>,
    },
    /// No call could write them, but the runs that would confirm that have failed.
    Untested,
    /// They are computed from memory that the program never initialized.
    FreshMemory,
    /// They are computed from memory that nothing wrote here, where the recorded device may have.
    FreshHere {
        idle: Option<Rc<str>>,
    },
    Atomics(OrderedBy),
    /// They come from a chain of launches. With whether the device was seen to round otherwise.
    Rounding {
        launches: u64,
        is_seen: bool,
    },
}

impl Cause {
    /// Its name in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::WrittenElsewhere { .. } | Self::Unwritten { .. } | Self::Untested => "unwritten",
            Self::FreshMemory | Self::FreshHere { .. } => "fresh_memory",
            Self::Atomics(_) => "atomics",
            Self::Rounding { .. } => "rounding",
        }
    }
}

impl Discrepancy {
    pub fn outcome(&self) -> Outcome {
        match self.cause {
            None
            | Some(Cause::WrittenElsewhere { .. } | Cause::Rounding { is_seen: false, .. }) => {
                Outcome::Mismatch
            }
            Some(_) => Outcome::Inconclusive,
        }
    }

    pub fn message(&self) -> String {
        let Some(found) = &self.difference else {
            return "a read-back differs from the recording, whose bytes are missing".to_owned();
        };
        let (summary, count, place) = (found.summary(), found.count(), found.place());
        let writer = found.kernel.as_ref().map(|name| format!("kernel `{name}`"));
        let writer = writer.unwrap_or("the replay".to_owned());
        match &self.cause {
            None if found.unstable => {
                format!("{summary}; unstable: they also change from run to run here")
            }
            None => summary,
            Some(Cause::WrittenElsewhere { by }) => {
                format!("{writer} left {count} unwritten in {place}, which {by} writes as recorded")
            }
            Some(Cause::Unwritten { idle: Some(kernel) }) => format!(
                "kernel `{kernel}` wrote nothing here, and {count} stayed unwritten in {place}; a \
                 replay on another device would show whether the kernel should write them"
            ),
            Some(Cause::Unwritten { idle: None }) => format!(
                "{writer} left {count} unwritten in {place}, and nothing shows that the recorded \
                 device did too; a replay on that device would settle it"
            ),
            Some(Cause::Untested) => format!(
                "{summary}, but no call seems to write them; initialize that memory and record \
                 again to settle it"
            ),
            Some(Cause::FreshMemory) => format!(
                "the result of {writer} depends on fresh memory, which the program never \
                 initialized: {summary}; initialize it and record again to settle it"
            ),
            Some(Cause::FreshHere { idle }) => format!(
                "the result of {writer} depends on fresh memory here{}: {summary}; a replay on \
                 another device would show whether the program or this device leaves it unwritten",
                idle.as_ref().map(|it| format!(", after `{it}` wrote nothing")).unwrap_or_default()
            ),
            Some(Cause::Atomics(atomics)) => format!(
                "{summary}, which the order of atomics may explain ({atomics}); only the \
                 program's own check of its result can settle it"
            ),
            Some(Cause::Rounding { launches, .. }) => format!(
                "{summary}; rounding may have added up over {}, and `cltape diff` between this \
                 device and the recorded one would settle it",
                Count(*launches, "launch")
            ),
        }
    }
}
