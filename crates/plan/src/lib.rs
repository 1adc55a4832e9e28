//! Lowers a trace to the [`Step`]s that repeat it.
//!
//! All vetting, and every decision that needs no live driver, is made here. The player executes the
//! steps and the exporter prints them, so the two cannot disagree. One thread takes the steps of a
//! process, in the order in which its calls were entered.

mod arguments;
mod external;
mod fine_grain;
mod host_memory;
mod invocation;
mod kernels;
mod lookahead;
mod pending_reads;
mod planner;
mod programs;
mod references;
mod step;
mod transfers;
mod vetting;
mod waits;

use std::cell::OnceCell;
use std::rc::Rc;

use cltape_format::Call;
use cltape_format::read::Trace;
use cltape_model::privacy::Privacy;
use cltape_model::{Build, Model, Process};
use rustc_hash::FxHashMap;

pub use fine_grain::SvmAccess;
use host_memory::HostMemory;
pub use invocation::{Condition, Expected, Invocation, Operand, Product, blames_the_call};
pub use kernels::{ArgumentValue, LaunchUpdate, Meaning};
pub use lookahead::Lookahead;
pub use planner::Planner;
pub use programs::BuildOptions;
use references::References;
pub use step::{Pointer, Put, Refusal, Region, Step};

/// What the planners of a trace's processes have in common.
pub struct Common<'a> {
    trace: &'a Trace,
    /// Whether to make a call again. Only queries and calls that had failed may be left out.
    is_wanted: &'a dyn Fn(&Call, Expected) -> bool,
    /// The first build of each program, by the call that created it. Where it is given, the program
    /// is created with the source that this build needs.
    pub first_builds: Option<&'a FxHashMap<u64, Rc<Build>>>,
    /// What to leave out of build options.
    pub privacy: Option<&'a Privacy>,
    /// As it is at the trace's end, since another process may have fetched a binary.
    whole_run: OnceCell<Model>,
}

impl<'a> Common<'a> {
    pub fn new(trace: &'a Trace, is_wanted: &'a dyn Fn(&Call, Expected) -> bool) -> Self {
        Self { trace, is_wanted, first_builds: None, privacy: None, whole_run: OnceCell::new() }
    }

    fn whole_run(&self) -> &Model {
        self.whole_run.get_or_init(|| {
            let (mut model, mut effects) = (Model::default(), Vec::new());
            self.trace.events().for_each(|event| _ = model.apply(&event, &mut effects));
            model
        })
    }
}

/// The error is why the trace cannot be repeated from here on, as the end of a sentence.
type Result<T = ()> = std::result::Result<T, String>;

/// What the parts of a planner share, and where they put their steps.
struct Scope<'a> {
    common: &'a Common<'a>,
    lookahead: &'a Lookahead,
    process: &'a Process,
    references: &'a mut References,
    memory: &'a mut HostMemory,
    steps: &'a mut Vec<Step>,
}

impl Scope<'_> {
    fn call(&mut self, invocation: Invocation) {
        self.steps.push(Step::Call(Box::new(invocation)));
    }

    fn note(&mut self, text: impl Into<String>) {
        self.steps.push(Step::Note(text.into()));
    }
}
