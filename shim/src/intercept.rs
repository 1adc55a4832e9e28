//! The way of one call through the shim.

use std::cell::Cell;

use cltape_format::api::abi::{EntryPoint, word};
use cltape_format::api::{Action, Arg, Function, Kind, MAX_PARAMS, Returns};
use cltape_format::pending::Tickets;
use cltape_format::query::Query;
use cltape_format::write::Question;
use cltape_format::{Args, CallId, ObjectId, Return, Value};
use opencl_sys as cl;
use smallvec::SmallVec;

use crate::handles::Details;
use crate::keep_last::OpenCall;
use crate::route::Route;
use crate::session::{self, Session};
use crate::thread::{self, Inside};
use crate::uploads::Upload;
use crate::{
    arguments, callbacks, callers, commands, devices, emulation, force_source, imports, kernels,
    launch, memory, polls, programs, results, set_arg, timing, usage,
};

/// A call of the program that is under way. Only [`intercept`] makes one, so its words are always
/// arguments that the driver may get.
pub struct Call<'a> {
    pub session: &'static Session,
    pub route: Route,
    pub function: Function,
    /// The arguments as the driver gets them.
    words: &'a mut [u64],
    /// The arguments as the trace holds them.
    pub values: SmallVec<[Value; MAX_PARAMS]>,
    /// `None` until the entry is in the trace.
    pub id: Option<CallId>,
    /// The stack that it came from, where one was taken.
    pub stack: Option<u32>,
    /// Its source, while that is hashed beside the driver's work.
    pub upload: Option<Upload>,
    /// The commands that the call enqueues, or waits for.
    pub tickets: Tickets,
    /// The id of the object to be returned, where a callback may see that first.
    pub promised: Option<ObjectId>,
    pub grant: emulation::Grant,
    pub scratch: &'a Scratch,
    /// Whether it is the shim's, and only in the trace.
    pub is_added: bool,
}

/// Room for what the shim passes to the driver in the program's place.
#[derive(Default)]
pub struct Scratch {
    status: Cell<u64>,
    count: Cell<u64>,
    pub event: Cell<usize>,
    pub properties: Cell<Vec<u64>>,
    pub options: Cell<Vec<u8>>,
}

/// Records a call and passes it on to `next`, which is `None` where the loader lacks it.
///
/// # Safety
/// `next` must be `function`, and `words` the program's arguments to it.
#[inline(always)]
pub unsafe fn intercept(
    function: Function,
    route: Route,
    next: Option<EntryPoint>,
    words: &mut [u64],
) -> u64 {
    // SAFETY: the shim changes arguments only for others that serve as well.
    let forward = move |words: &[u64]| unsafe {
        match next {
            Some(entry) => function.invoke(entry, words),
            None => unavailable(function, words),
        }
    };
    let scope = thread::enter(Inside::Call);
    let is_programs = scope.came_from == Inside::Program;
    let Some(session) = is_programs.then(|| session::for_call(route)).flatten() else {
        return forward(words);
    };
    let _pass = session.keep_last.as_ref().map(|it| it.before_call(session, route, function));
    // SAFETY: passed on to the caller.
    unsafe {
        match *words {
            [kernel, index, size, value] if function == Function::clSetKernelArg => {
                set_arg::record(session, [kernel, index, size, value], || forward(words))
            }
            _ if function == Function::clEnqueueNDRangeKernel => {
                record_launch(session, route, words, forward)
            }
            _ => record(session, route, function, words, &forward),
        }
    }
}

/// # Safety
/// As for [`intercept`].
#[inline(never)]
unsafe fn record(
    session: &'static Session,
    route: Route,
    function: Function,
    words: &mut [u64],
    forward: &dyn Fn(&[u64]) -> u64,
) -> u64 {
    let scratch = Scratch::default();
    let mut call = Call::new(session, route, function, words, &scratch);
    let question = session.guarded(|| polls::question(&call)).flatten();
    let repeat =
        question.and_then(|it| Some((it, session.write(|lane| Ok(lane.enter_repeat(it)))??)));
    let result = match repeat {
        Some((question, entered)) => call.repeat(question, entered, forward),
        None => {
            session.guarded(|| call.before()).flatten().unwrap_or_else(|| call.pass_on(forward))
        }
    };
    if call.id.is_none() {
        return result;
    }
    let after = || {
        // SAFETY: it is this call's result.
        let result = unsafe { call.after(result) };
        question.into_iter().for_each(|question| polls::count_repeats(&call, question, result));
        result
    };
    session.guarded(after).unwrap_or(result)
}

/// Takes the short way for as long as it serves.
///
/// # Safety
/// As for [`intercept`].
#[inline(always)]
unsafe fn record_launch(
    session: &'static Session,
    route: Route,
    words: &mut [u64],
    forward: impl Fn(&[u64]) -> u64,
) -> u64 {
    let function = Function::clEnqueueNDRangeKernel;
    // SAFETY: passed on to the caller.
    let id @ Some(_) = session.guarded(|| unsafe { launch::enter(session, words) }).flatten()
    else {
        // SAFETY: as above.
        return unsafe { record(session, route, function, words, &forward) };
    };
    let result = forward(words);
    session.guarded(|| {
        if result as i32 != cl::CL_SUCCESS || launch::exit(session, words).is_none() {
            let scratch = Scratch::default();
            let mut call = Call { id, ..Call::new(session, route, function, words, &scratch) };
            arguments::capture(&mut call);
            // SAFETY: it is this call's result.
            unsafe { call.after(result) };
        }
    });
    result
}

impl<'a> Call<'a> {
    #[inline(always)]
    fn new(
        session: &'static Session,
        route: Route,
        function: Function,
        words: &'a mut [u64],
        scratch: &'a Scratch,
    ) -> Self {
        let (values, id, stack, upload, tickets, promised, grant, is_added) = Default::default();
        Self {
            session,
            route,
            function,
            words,
            values,
            id,
            stack,
            upload,
            tickets,
            promised,
            grant,
            scratch,
            is_added,
        }
    }

    /// Records a call as if the program had made it with success. The driver does not get it.
    ///
    /// # Safety
    /// `words` must be arguments to `function`, which must return a status and have no outputs.
    #[cold]
    pub unsafe fn add(&self, function: Function, words: &mut [u64]) {
        let scratch = Scratch::default();
        let new = Call::new(self.session, self.route, function, words, &scratch);
        let mut call = Call { is_added: true, ..new };
        call.before();
        if call.id.is_some() {
            // SAFETY: passed on to the caller.
            unsafe { call.after(cl::CL_SUCCESS as u64) };
        }
    }

    #[inline(always)]
    fn pass_on(&self, forward: &dyn Fn(&[u64]) -> u64) -> u64 {
        let run = || forward(self.words);
        match &self.session.keep_last {
            Some(keep_last) => keep_last.while_open(self.session, OpenCall::of(self), run),
            None => run(),
        }
    }

    /// Makes a poll again. Its entry is written only if the answer has changed.
    fn repeat(&mut self, question: Question, entered: u64, forward: &dyn Fn(&[u64]) -> u64) -> u64 {
        let (session, mut passed) = (self.session, SmallVec::<[u64; 5]>::from_slice(self.words));
        self.borrow_outputs();
        let result = forward(self.words);
        session.guarded(|| {
            let answer = polls::answer(self, result);
            if session.write(|lane| Ok(lane.exit_repeat(question, answer))) == Some(false) {
                self.words.swap_with_slice(&mut passed);
                arguments::capture(self);
                self.words.swap_with_slice(&mut passed);
                self.id = session.write(|lane| lane.enter_at(self.args(), entered));
            }
        });
        result
    }

    /// Writes the entry. Returns the call's result where the shim answers in the driver's place.
    #[inline(always)]
    fn before(&mut self) -> Option<u64> {
        arguments::capture(self);
        imports::before(self);
        let action = self.action();
        usage::before(self, action);
        match action {
            Action::Enqueue(work) => commands::before_enqueue(self, work),
            Action::Finish | Action::Wait => commands::before_wait(self),
            Action::Release => commands::before_release(self),
            Action::SetUserEvent => commands::before_user_event(self),
            Action::Free => commands::before_free(self),
            Action::Build | Action::Compile | Action::Link => programs::before_build(self),
            _ => {}
        }
        self.id.or_else(|| self.enter())?;
        if callers::is_citable(action) {
            self.stack = callers::record(self.session);
        }
        self.upload.iter().for_each(Upload::start);
        if matches!(action, Action::Enqueue(_) | Action::Finish | Action::Wait) {
            self.session.sync();
        }
        self.borrow_outputs();
        callbacks::wrap(self);
        timing::before(self)
            .or_else(|| force_source::before(self))
            .or_else(|| emulation::before(self))
    }

    /// Writes the exit, and what the program has learnt by it. Returns the result for the program.
    ///
    /// # Safety
    /// `result` must be what the driver, or the shim in its place, has returned for this call.
    #[inline(always)]
    unsafe fn after(&mut self, mut result: u64) -> u64 {
        let mut returned = Return { status: self.status(result), ..Return::default() };
        let (action, succeeded) = (self.action(), returned.status == cl::CL_SUCCESS);
        self.upload = None;
        if succeeded {
            timing::hide(self);
            self.session.emulation.as_ref().and_then(|emulation| emulation.tighten_answer(self));
        }
        // SAFETY: passed on to the caller.
        unsafe { results::capture(self, result, &mut returned) };
        emulation::after(self, result, returned.status);
        match action {
            Action::Lookup => result = devices::after_lookup(self, result),
            // SAFETY: as above.
            Action::CreateContext => unsafe { devices::after_context(self, result) },
            // SAFETY: as above.
            Action::Build | Action::Compile | Action::Link => unsafe {
                programs::after_build(self, result, &returned);
            },
            Action::SetArg | Action::SetExecInfo if succeeded => kernels::after_set(self),
            _ => {}
        }
        callbacks::unwrap_if_refused(self, &returned);
        commands::before_exit(self, &returned);
        if !succeeded && !callers::is_citable(action) {
            callers::record(self.session);
        }
        usage::after(self, action, returned.status);
        self.session.write(|lane| lane.exit(&returned));
        self.session.keep_last.iter().for_each(|it| it.after_call(self, result, &returned));
        commands::after_exit(self, &returned);
        timing::after(self, &returned);
        imports::after(self, &returned);
        result
    }

    #[inline(always)]
    pub fn enter(&mut self) -> Option<CallId> {
        self.id = self.session.write(|lane| lane.enter(self.args()));
        self.id
    }

    /// Asks for the error code and the answer's size where the program does not. A size is asked
    /// for only beside room for the answer, since passing neither can be an error.
    fn borrow_outputs(&mut self) {
        let scratch = self.scratch;
        for (index, param) in self.function.spec().params.iter().enumerate() {
            let (index, room) = match param.kind {
                Kind::OutStatus => (index, &scratch.status),
                Kind::Answer | Kind::OutHandles(_) if self.words[index] != 0 => {
                    (index + 1, &scratch.count)
                }
                _ => continue,
            };
            if self.words[index] == 0 {
                self.words[index] = word(room.as_ptr());
            }
        }
    }

    #[inline(always)]
    fn status(&self, result: u64) -> i32 {
        let spec = self.function.spec();
        let reported = || self.number_behind(Arg::errcode_ret, 4).map(|code| code as i32);
        match spec.returns {
            Returns::Status => result as i32,
            Returns::Void | Returns::EntryPoint => cl::CL_SUCCESS,
            // Only a link can fail and still return an object.
            _ if result != 0 && spec.action != Action::Link => cl::CL_SUCCESS,
            // `clSVMAlloc` has no error code, and this is the nearest in meaning.
            _ => reported().unwrap_or(cl::CL_MEM_OBJECT_ALLOCATION_FAILURE),
        }
    }

    #[inline(always)]
    pub fn action(&self) -> Action {
        self.function.spec().action
    }

    pub fn args(&self) -> Args<'_> {
        Args { function: self.function, values: &self.values }
    }

    /// An argument as the driver gets it; 0 where the function has no such parameter.
    #[inline(always)]
    pub fn word(&self, arg: Arg) -> u64 {
        self.function.position(arg).map_or(0, |index| self.words[index])
    }

    #[inline(always)]
    pub fn word_at(&self, index: usize) -> u64 {
        self.words[index]
    }

    /// The number that an argument points to.
    pub fn number_behind(&self, pointer: Arg, width: usize) -> Option<u64> {
        // SAFETY: it is the call's own argument.
        unsafe { memory::number(self.word(pointer), width) }
    }

    /// The sizes, pointers or handles that an argument points to.
    pub fn words_behind(&self, array: Arg, len: Arg) -> Option<impl Iterator<Item = u64>> {
        // SAFETY: it is the call's own argument, and the result borrows the call.
        unsafe { memory::words(self.word(array), self.word(len)) }
    }

    /// Changes what the driver gets. The trace keeps what the program passed.
    ///
    /// # Safety
    /// `word` must be valid for this parameter for as long as the driver may use it.
    pub unsafe fn replace(&mut self, arg: Arg, word: u64) {
        if let Some(index) = self.function.position(arg) {
            self.words[index] = word;
        }
    }

    pub fn details(&self, arg: Arg) -> Details {
        let position = self.function.position(arg);
        position.map_or(Details::None, |index| self.session.handles.details(self.words[index]))
    }

    /// Whether this is `function`, asking for `param`.
    pub fn asks(&self, function: Function, param: u32) -> bool {
        self.function == function && self.word(Arg::param_name) == u64::from(param)
    }

    /// Answers a query in the driver's place.
    pub fn answer(&self, bytes: &[u8]) -> u64 {
        let (size, value) = (self.word(Arg::param_value_size), self.word(Arg::param_value));
        // SAFETY: these are the query's own arguments.
        unsafe { memory::answer(bytes, size, value, self.word(Arg::param_value_size_ret)) as u64 }
    }

    /// Fails in the driver's place, and returns the call's result.
    pub fn refuse(&self, status: i32) -> u64 {
        // SAFETY: it is the call's own room for an error code, or null.
        unsafe { memory::write(self.word(Arg::errcode_ret), &status.to_ne_bytes()) };
        if self.function.spec().returns == Returns::Status { status as u64 } else { 0 }
    }

    /// # Safety
    /// As for [`Query::new`].
    pub unsafe fn query(&self, function: Function, subject: &[u64]) -> Query<'_> {
        // SAFETY: passed on to the caller.
        unsafe { Query::new(&self.route, function, subject) }
    }
}

/// The result of a function that the real loader lacks, or of any where there is no loader.
///
/// # Safety
/// `words` must be the program's arguments to `function`.
#[cold]
unsafe fn unavailable(function: Function, words: &[u64]) -> u64 {
    let word = |arg| function.position(arg).map_or(0, |index| words[index]);
    let status = match function {
        Function::clGetPlatformIDs => cl::CL_PLATFORM_NOT_FOUND_KHR,
        _ => cl::CL_INVALID_OPERATION,
    };
    // SAFETY: both are pointers to 32-bit outputs, or null.
    unsafe {
        memory::write(word(Arg::num_entries_ret), &0_u32.to_ne_bytes());
        memory::write(word(Arg::errcode_ret), &status.to_ne_bytes());
    }
    if function.spec().returns == Returns::Status { status as u64 } else { 0 }
}
