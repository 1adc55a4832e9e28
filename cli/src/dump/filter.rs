//! Which calls to print.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use cltape_format::api::{Arg, Function};
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{Call, ObjectId, Outcome, Value};
use cltape_model::Objects;
use glob::Pattern;

use super::numbers::CallNumbers;

/// Each takes a list, and may be repeated. A call must match one item of each that is given.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filters (a call must pass all; each takes a list)")]
#[group(id = "filters")]
pub struct FilterOptions {
    /// Calls of this function; `*` stands for any text, and letter case does not matter
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = functions)]
    function: Vec<HashSet<Function>>,
    /// Calls that create or name this object, and launches that have it as an argument
    #[arg(long, value_name = "NUMBER", value_delimiter = ',', value_parser = object)]
    object: Vec<ObjectId>,
    /// All that this process did, by its number in `info`
    #[arg(long, value_name = "NUMBER", value_delimiter = ',')]
    pub process: Vec<u32>,
    /// Calls with these numbers: `7`, `10..20` (both included), `10..` or `..20`
    #[arg(long, value_name = "RANGE", value_delimiter = ',', value_parser = crate::ranges::calls)]
    calls: Vec<RangeInclusive<u64>>,
    /// Calls that returned an error, or never returned
    #[arg(long)]
    errors: bool,
}

/// Passes the calls that match, and the records that follow from them.
#[derive(Debug)]
pub struct Filter<'a> {
    options: &'a FilterOptions,
    passed: CallNumbers,
    /// The threads whose latest call has passed, each with its process.
    following: HashSet<(u32, u64)>,
    has_passed_a_call: bool,
}

impl<'a> Filter<'a> {
    pub fn new(options: &'a FilterOptions) -> Self {
        let (passed, following) = Default::default();
        Self { options, passed, following, has_passed_a_call: false }
    }

    /// It must see every event. `objects` are as they were before it.
    pub fn passes(&mut self, event: &Event, objects: &Objects) -> bool {
        if !self.passes_process(event.process) {
            return false;
        }
        if !self.picks_calls() {
            return true;
        }
        let thread = (event.process, event.thread);
        match &event.kind {
            EventKind::Enter(call) if self.options.match_call(call, objects) => {
                self.passed.note(call);
                self.following.insert(thread);
                self.has_passed_a_call = true;
                true
            }
            EventKind::Enter(_) => {
                self.following.remove(&thread);
                false
            }
            EventKind::Fact(fact) => match &**fact {
                Fact::Done(done) => self.passed.get(done.call).is_some(),
                Fact::Refill(refill) => self.passed.get(refill.call).is_some(),
                Fact::Callback(callback) => self.passed.get(callback.call).is_some(),
                Fact::Repeated(repeated) => self.passed.get(repeated.call).is_some(),
                Fact::Timing(timing) => self.passed.get(timing.call).is_some(),
                Fact::Build(_) | Fact::Kernel(_) | Fact::Context(_) => {
                    self.following.contains(&thread)
                }
                _ => false,
            },
            EventKind::Exit(_) | EventKind::Ended(_) => false,
        }
    }

    pub fn passes_process(&self, number: u32) -> bool {
        self.options.process.is_empty() || self.options.process.contains(&number)
    }

    /// Whether it looks at more than the process.
    pub fn picks_calls(&self) -> bool {
        let FilterOptions { function, object, calls, errors, process: _ } = self.options;
        *errors || !function.is_empty() || !object.is_empty() || !calls.is_empty()
    }

    pub fn has_matched_nothing(&self) -> bool {
        self.picks_calls() && !self.has_passed_a_call
    }
}

impl FilterOptions {
    fn match_call(&self, call: &Call, objects: &Objects) -> bool {
        fn any<T>(items: &[T], matches: impl FnMut(&T) -> bool) -> bool {
            items.is_empty() || items.iter().any(matches)
        }
        any(&self.calls, |range| range.contains(&call.number))
            && any(&self.function, |functions| functions.contains(&call.function))
            && (!self.errors || call.error().is_some() || call.outcome == Outcome::Unfinished)
            && any(&self.object, |&id| involves(call, id, objects))
    }
}

fn involves(call: &Call, id: ObjectId, objects: &Objects) -> bool {
    fn holds(value: &Value, id: ObjectId) -> bool {
        value.object() == Some(id) || value.list().iter().any(|item| holds(item, id))
    }
    let outputs = call.returned().into_iter().flat_map(|returned| &returned.outputs);
    let mut values = call.values.iter().chain([call.result()]).chain(outputs.map(|(_, v)| v));
    let kernel = call.args().object(Arg::kernel).and_then(|kernel| objects.kernel(kernel));
    values.any(|value| holds(value, id))
        || kernel.is_some_and(|kernel| match call.action().work() {
            Some(_) => kernel.arguments.values().any(|argument| argument.object == Some(id)),
            None => kernel.object_named_by(call, objects) == Some(id),
        })
}

fn functions(name: &str) -> Result<HashSet<Function>, String> {
    const SUGGESTED: usize = 4;
    let matching = |pattern: &str| {
        let pattern = Pattern::new(&pattern.to_lowercase()).map_err(|error| error.msg)?;
        let all = Function::ALL.iter().copied();
        Ok::<Vec<_>, &str>(all.filter(|f| pattern.matches(&f.name().to_lowercase())).collect())
    };
    let found = matching(name)?;
    if !found.is_empty() {
        return Ok(found.into_iter().collect());
    }
    let similar = matching(&format!("*{}*", name.trim_matches('*')))?;
    let similar = similar.iter().map(|function| function.name().to_owned());
    Err(match cltape_model::text::list(similar, SUGGESTED) {
        none if none.is_empty() => {
            "no OpenCL function has such a name; `cltape info` lists those of a trace".to_owned()
        }
        some => format!("no OpenCL function has such a name; it is part of {some}"),
    })
}

fn object(text: &str) -> Result<ObjectId, &'static str> {
    let number = text.strip_prefix('#').unwrap_or(text).parse();
    number.map(ObjectId).map_err(|_| "give an object's number as `dump` prints it: 7 or '#7'")
}
