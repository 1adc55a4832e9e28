//! The plain calls that stand for those which name something outside OpenCL.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function, ObjectType, Returns, Work};
use cltape_format::{Call, Value};

use crate::{Invocation, Scope, Step};

const MEMORY: &str = "imported memory became plain buffers and images, with the recorded contents";
const SEMAPHORES: &str = "semaphores that are shared with another API were left out";

/// The call to make instead, and the step that must follow it.
pub fn plain_form(call: &Call, scope: &mut Scope<'_>) -> Option<(Rc<Call>, Option<Step>)> {
    let marker = || call.converted(Function::clEnqueueMarkerWithWaitList);
    let (plain, sequel) = match call.action() {
        _ if call.error().is_some() => return None,
        Action::Enqueue(Work::Acquire | Work::Relinquish) => (marker(), None),
        Action::Enqueue(Work::Signal | Work::Await) => {
            let is_external = |id| {
                scope.process.objects.kind(id) == Some(ObjectType::Semaphore)
                    && !scope.references.has(id)
            };
            let listed = call.args().get(Arg::semaphores).list().iter().cloned();
            let (external, own): (Vec<_>, Vec<_>) =
                listed.partition(|it| it.object().is_some_and(is_external));
            external.first()?;
            scope.steps.push(Step::LeftOut(SEMAPHORES.to_owned()));
            let mut plain = if own.is_empty() { marker() } else { call.clone() };
            plain.set(Arg::num_semaphores, Value::Int(own.len() as u64));
            plain.set(Arg::semaphores, Value::List(own));
            (plain, None)
        }
        // What a graphics API's fence had waited for is in the recorded contents.
        Action::Import if call.function.spec().returns == Returns::New(ObjectType::Event) => {
            let done = Invocation::on(Function::clSetUserEventStatus, call.result().object()?);
            (call.converted(Function::clCreateUserEvent), Some(Step::Call(Box::new(done))))
        }
        _ => {
            let plain = call.plain_creation()?;
            scope.steps.push(Step::Adapted(MEMORY.to_owned()));
            (plain, None)
        }
    };
    Some((Rc::new(plain), sequel))
}
