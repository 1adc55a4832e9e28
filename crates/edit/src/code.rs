//! Replaces sources and build options.

use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function};
use cltape_format::facts::Headers;
use cltape_format::includes::Includes;
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{Call, Data, ObjectId, Outcome, Value};
use cltape_source::Unit;
use serde_bytes::ByteBuf;

use crate::{Edit, Sink, arguments};

#[derive(Debug, Clone, Default)]
pub struct NewSource {
    pub text: Vec<u8>,
    pub includes: Includes<ByteBuf>,
}

impl NewSource {
    pub fn of(unit: &Unit) -> Self {
        Self { text: unit.source.clone(), includes: unit.includes.clone() }
    }
}

/// Results and the facts of kernels stay as recorded, so that a replay compares the new code with
/// the old.
#[derive(Debug, Clone, Default)]
pub struct NewCode {
    /// By the numbers of the calls.
    sources: HashMap<u64, NewSource>,
    options: HashMap<u64, String>,
    /// The includes of each replaced program, by process and object.
    includes: HashMap<(u32, ObjectId), Includes<Data>>,
}

impl NewCode {
    /// The program that this call creates now comes from the source, even if it was a binary.
    pub fn replace_source(&mut self, creation: u64, source: NewSource) {
        self.sources.insert(creation, source);
    }

    pub fn replace_options(&mut self, build: u64, options: String) {
        self.options.insert(build, options);
    }

    fn change(&mut self, process: u32, call: &mut Rc<Call>, out: &Sink<'_>) -> io::Result<()> {
        if let Some(source) = self.sources.get(&call.number)
            && call.action() == Action::CreateProgram
        {
            let includes = source.includes.try_map(|bytes| out.store([&bytes[..]]))?;
            self.includes.extend(call.result().object().map(|id| ((process, id), includes)));
            let call = Rc::make_mut(call);
            let context = call.args().get(Arg::context).clone();
            call.values = source_arguments(context, out.store([&source.text[..]])?);
            call.function = Function::clCreateProgramWithSource;
            if let Outcome::Returned { value, .. } = &mut call.outcome {
                value.outputs.clear();
            }
        }
        if let Some(options) = self.options.get(&call.number) {
            Rc::make_mut(call).set(Arg::options, Value::bytes(options.as_bytes()));
        }
        Ok(())
    }

    /// The fact that must come before a build of a replaced program.
    fn headers_for(&self, process: u32, call: &Call) -> Option<Fact> {
        let program = call.args().subject()?;
        let includes = self.includes.get(&(process, program))?;
        let is_needed = call.action().runs_compiler() && *includes != Includes::default();
        is_needed.then(|| Fact::Headers(Headers { program, includes: includes.clone() }))
    }

    /// As [`Sink::write`], with the new code in place.
    pub(crate) fn write(
        &mut self,
        mut event: Event,
        out: &mut Sink<'_>,
    ) -> io::Result<Option<Event>> {
        match &mut event.kind {
            EventKind::Enter(call) => {
                self.change(event.process, call, out)?;
                if let Some(headers) = self.headers_for(event.process, call) {
                    out.write(Event { kind: EventKind::Fact(headers.into()), ..event })?;
                }
            }
            // Their directives point into the old text.
            EventKind::Fact(fact) => {
                if let Fact::Headers(old) = &**fact
                    && self.includes.contains_key(&(event.process, old.program))
                {
                    return Ok(None);
                }
            }
            EventKind::Exit(_) | EventKind::Ended(_) => {}
        }
        out.write(event)
    }
}

impl Edit for NewCode {
    fn event(&mut self, event: Event, out: &mut Sink<'_>) -> io::Result<()> {
        self.write(event, out).map(drop)
    }
}

/// The arguments of a `clCreateProgramWithSource`.
pub fn source_arguments(context: Value, source: Data) -> Vec<Value> {
    let given = [
        (Arg::context, context),
        (Arg::count, Value::Int(1)),
        (Arg::strings, Value::Data(source)),
        (Arg::errcode_ret, Value::Int(1)),
    ];
    arguments(Function::clCreateProgramWithSource, &given)
}
