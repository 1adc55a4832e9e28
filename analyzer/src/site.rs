//! A call that a finding cites.

use std::fmt;

use cltape_format::Call;
use cltape_format::api::{Function, names};
use cltape_model::callers::Caller;
use cltape_model::residency::ProcessId;
use cltape_model::{Launched, Stamp};
use serde::Serialize;

/// A call, and its part in a finding.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Site {
    /// The index among the report's traces.
    pub trace: usize,
    pub process: u32,
    pub call: u64,
    pub function: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<i32>,
    /// To follow the function's name.
    pub role: String,
    /// Where in the program the call came from. It is filled in when the rules have concluded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Box<Caller>>,
    /// The number of the launch that it makes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<u64>,
    /// For a call that creates memory, the first kernel argument that gets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
    #[serde(skip)]
    pub(crate) stack: Option<u32>,
    /// When it was entered, in its trace's time.
    #[serde(skip)]
    pub(crate) time: u64,
}

impl Site {
    pub(crate) fn new(process: ProcessId, call: &Call) -> Self {
        Self { error: call.error(), ..Self::stamped(process, Stamp::of(call)) }
    }

    /// The call that makes a launch, in the first trace.
    pub fn of_launch(process: u32, call: &Call, launched: &Launched) -> Self {
        let site = Self::new(ProcessId { trace: 0, number: process }, call);
        Self { role: format!("launches {launched}"), launch: Some(launched.launch), ..site }
    }

    /// A call that succeeded, of which the model has kept no more than a stamp.
    pub(crate) fn stamped(process: ProcessId, call: Stamp) -> Self {
        let ProcessId { trace, number: process } = process;
        let Stamp { number, entered: time, function, stack } = call;
        let function = function.name();
        Self { trace, process, call: number, function, stack, time, ..Self::default() }
    }

    /// The code that the program got. `clSVMAlloc` gives none.
    pub(crate) fn code(&self) -> Option<i32> {
        self.error.filter(|_| !self.function.starts_with(Function::clSVMAlloc.name()))
    }

    /// What tells its call from all others of the run.
    pub(crate) fn key(&self) -> (usize, u64) {
        (self.trace, self.call)
    }

    pub(crate) fn process_id(&self) -> ProcessId {
        ProcessId { trace: self.trace, number: self.process }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Some(host) => write!(f, "{} {host} {}", self.function, self.role)?,
            None => write!(f, "{} {}", self.function, self.role)?,
        }
        match self.code() {
            Some(code) => write!(f, ", and returns {} ({code})", names::status(code)),
            None if self.error.is_some() => f.write_str(", and returns null"),
            None => Ok(()),
        }
    }
}
