//! Traces that are sound as files, and lie.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use cltape_format::api::{Arg, Function};
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::write::Rewriter;
use cltape_format::{Call, Outcome, Value};

/// Copies a trace, with each event changed by `edit`, or left out where that returns false.
pub fn forge(real: &Path, mut edit: impl FnMut(&mut EventKind, &Rewriter<'_>) -> bool) -> PathBuf {
    let (trace, path) = (Trace::open(real).unwrap(), real.with_extension("forged"));
    let mut forged = Rewriter::create(&path, &trace).unwrap();
    for mut event in trace.events() {
        if edit(&mut event.kind, &forged) {
            forged.write(&event).unwrap();
        }
    }
    forged.finish();
    path
}

/// Copies a trace, with other arguments in each call of one function.
pub fn with_arguments(real: &Path, function: Function, arguments: &[(Arg, Value)]) -> PathBuf {
    forge(real, |event, _| {
        if let Some(call) = entry_of(event, function) {
            arguments.iter().for_each(|(arg, value)| set(call, *arg, value.clone()));
        }
        true
    })
}

/// Copies a trace, in which each call of one function has failed and each process gives up.
pub fn with_failures(real: &Path, function: Function, status: i32) -> PathBuf {
    forge(real, |event, _| {
        match event {
            EventKind::Enter(call) | EventKind::Exit(call) if call.function == function => {
                if let Outcome::Returned { value, .. } = &mut Rc::make_mut(call).outcome {
                    value.status = status;
                }
            }
            EventKind::Fact(fact) => {
                if let Fact::End(end) = &mut **fact {
                    end.exit_code = Some(1);
                }
            }
            EventKind::Ended(end) => end.exit_code = Some(1),
            _ => {}
        }
        true
    })
}

pub fn entry_of(event: &mut EventKind, function: Function) -> Option<&mut Call> {
    match event {
        EventKind::Enter(call) if call.function == function => Some(Rc::make_mut(call)),
        _ => None,
    }
}

pub fn set(call: &mut Call, arg: Arg, value: Value) {
    call.values[call.function.position(arg).unwrap()] = value;
}
