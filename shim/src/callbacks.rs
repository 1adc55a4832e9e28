//! Stands between the driver and the program's callbacks.
//!
//! A callback can tell the program that a command is done, and can call OpenCL from inside
//! another call. The order of two callbacks is unspecified, so one of the shim's own beside the
//! program's would not do.

use std::alloc::{GlobalAlloc, Layout, System, handle_alloc_error};
use std::mem::transmute;

use cltape_format::api::abi::word;
use cltape_format::api::{Arg, Kind, Notification};
use cltape_format::facts::Callback;
use cltape_format::proof::Proof;
use cltape_format::record::Fact;
use cltape_format::{CallId, ObjectId, Return};
use opencl_sys::CL_SUCCESS;

use crate::intercept::Call;
use crate::keep_last::OpenCall;
use crate::route::Route;
use crate::session::{self, Session};
use crate::thread::{self, Inside};
use crate::{commands, programs};

/// What the driver gets as `user_data`.
#[derive(Clone, Copy)]
struct Registration {
    function: usize,
    user_data: usize,
    call: CallId,
    route: Route,
    /// The event, or the program that a link is to return.
    object: Option<ObjectId>,
    proof: Option<Proof>,
}

/// A registration that the driver uses once. It lies in the program's own heap, where LeakSanitizer
/// can follow it to the program's `user_data`.
#[repr(transparent)]
struct Loan(*mut Registration);

impl Loan {
    const LAYOUT: Layout = Layout::new::<Registration>();

    fn of(registration: Registration) -> Self {
        // SAFETY: the layout is a registration's, and is not empty.
        unsafe {
            let place = System.alloc(Self::LAYOUT).cast::<Registration>();
            if place.is_null() {
                handle_alloc_error(Self::LAYOUT);
            }
            place.write(registration);
            Self(place)
        }
    }

    fn take_back(self) -> Registration {
        // SAFETY: `of` made it, and the driver gives it back only once.
        unsafe {
            let registration = self.0.read();
            System.dealloc(self.0.cast(), Self::LAYOUT);
            registration
        }
    }
}

fn is_used_once(notification: Notification) -> bool {
    use Notification::{Destructor, EventStatus, SvmFree};
    matches!(notification, Destructor | EventStatus | SvmFree)
}

fn notification(call: &Call<'_>) -> Option<Notification> {
    let index = call.function.position(Arg::callback).filter(|&index| call.word_at(index) != 0)?;
    match call.function.spec().params[index].kind {
        Kind::Callback(notification) => Some(notification),
        _ => None,
    }
}

pub fn wrap(call: &mut Call<'_>) {
    let Some((notification, id)) = notification(call).zip(call.id) else { return };
    let registration = Registration {
        function: call.word(Arg::callback) as usize,
        user_data: call.word(Arg::user_data) as usize,
        call: id,
        route: call.route,
        object: call.promised.or(call.args().object(Arg::event)),
        proof: Proof::promised_by(call.args(), id),
    };
    let wrapper = match notification {
        Notification::ContextError => context_error as *const (),
        Notification::Destructor => destructor as *const (),
        Notification::Built => built as *const (),
        Notification::EventStatus => event_status as *const (),
        Notification::SvmFree => svm_free as *const (),
    };
    let place = if is_used_once(notification) {
        Loan::of(registration).0
    } else {
        Box::into_raw(Box::new(registration))
    };
    // SAFETY: the wrapper has the callback's signature, and takes this registration.
    unsafe {
        call.replace(Arg::callback, word(wrapper));
        call.replace(Arg::user_data, word(place));
    }
}

/// A context's and a build's registrations are never freed: drivers differ in when, and how
/// often, they use them. The others are used exactly once, or not at all if the call fails.
pub fn unwrap_if_refused(call: &Call<'_>, returned: &Return) {
    if returned.status != CL_SUCCESS && notification(call).is_some_and(is_used_once) {
        Loan(std::ptr::with_exposed_provenance_mut(call.word(Arg::user_data) as usize)).take_back();
    }
}

impl Registration {
    /// Records that the callback runs and what that shows, and runs it as the program's own code.
    fn run(
        self,
        status: Option<i32>,
        first: impl FnOnce(&Session, Inside),
        callback: impl FnOnce(),
    ) {
        let scope = thread::enter(Inside::Call);
        let session = session::current();
        let keep_last = session.and_then(|session| Some((session, session.keep_last.as_ref()?)));
        let _pass = keep_last.map(|(session, it)| it.before_callback(session));
        if let Some(session) = session {
            session.guarded(|| {
                let event = self.object.filter(|_| status.is_some());
                session.note(Fact::Callback(Callback { call: self.call, event, status }));
                if let Some(proof) = self.proof.filter(|_| Proof::holds_at(status)) {
                    commands::learn(session, proof);
                }
                first(session, scope.came_from);
            });
        }
        let _program = thread::enter(Inside::Program);
        match keep_last {
            Some((session, it)) => {
                let open = session.guarded(|| OpenCall::callback(session)).flatten();
                it.while_open(session, open, callback);
            }
            None => callback(),
        }
    }
}

/// Calls a registration's function, with `user_data` after the given arguments.
macro_rules! call_back {
    ($registration:expr, $($arg:ident: $type:ty),*) => {
        // SAFETY: the program registered a function of this signature, with this `user_data`.
        || unsafe {
            type Registered = unsafe extern "system-unwind" fn($($type,)* usize);
            transmute::<usize, Registered>($registration.function)($($arg,)* $registration.user_data)
        }
    };
}

extern "system-unwind" fn context_error(text: usize, info: usize, size: usize, of: &Registration) {
    // The program must not hear of the shim's own failed queries.
    if thread::enter(Inside::Call).came_from != Inside::OwnCall {
        of.run(None, |_, _| {}, call_back!(of, text: usize, info: usize, size: usize));
    }
}

extern "system-unwind" fn destructor(object: usize, of: Loan) {
    let of = of.take_back();
    of.run(None, |_, _| {}, call_back!(of, object: usize));
}

/// # Safety
/// `program` must be null or valid.
unsafe extern "system-unwind" fn built(program: usize, of: &Registration) {
    let describe = |session: &Session, came_from| {
        if program == 0 {
            return;
        }
        of.object.map(|id| programs::adopt_linked(session, program as u64, id));
        // Inside the build's own call the driver may hold locks, and its exit will do this.
        if came_from == Inside::Program {
            // SAFETY: passed on to the caller.
            unsafe { programs::describe_build(session, of.route, program as u64) };
        }
    };
    of.run(None, describe, call_back!(of, program: usize));
}

extern "system-unwind" fn event_status(event: usize, status: i32, of: Loan) {
    let of = of.take_back();
    of.run(Some(status), |_, _| {}, call_back!(of, event: usize, status: i32));
}

extern "system-unwind" fn svm_free(queue: usize, count: u32, list: usize, of: Loan) {
    let of = of.take_back();
    of.run(None, |_, _| {}, call_back!(of, queue: usize, count: u32, list: usize));
}
