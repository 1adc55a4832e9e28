//! Programs: their code, and how their builds end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cltape_format::api::{Action, Arg, Function, is_compiler_error};
use cltape_format::query::Query;
use cltape_format::record::Fact;
use cltape_format::{ObjectId, Return, Value, facts};
use cltape_system::locks::lock;
use opencl_sys as cl;

use crate::handles::Details;
use crate::intercept::Call;
use crate::route::Route;
use crate::session::Session;
use crate::{force_source, includes, memory, printing};

#[derive(Default)]
pub struct ProgramState {
    pub from_source: bool,
    pub names_includes: bool,
    pub may_print: bool,
    /// The kernels that have been described since the last build, each with whether it only reads
    /// through each parameter.
    pub described: Mutex<HashMap<String, Arc<[bool]>>>,
}

impl ProgramState {
    pub fn created_by(call: &Call<'_>) -> Self {
        let source = source(call);
        let names_includes = source.as_deref().is_some_and(includes::may_include);
        // A binary need not spell out what it calls.
        let may_print = names_includes || source.as_deref().is_none_or(printing::mentions_printf);
        let from_source = source.is_some();
        Self { from_source, names_includes, may_print, described: Mutex::default() }
    }
}

/// The strings of `clCreateProgramWithSource`, joined as the compiler sees them.
pub fn source(call: &Call<'_>) -> Option<Vec<u8>> {
    // A string is terminated where its length is zero or not given.
    let mut lengths = match call.word(Arg::lengths) {
        0 => None,
        _ => Some(call.words_behind(Arg::lengths, Arg::count)?),
    };
    let mut source = Vec::new();
    for string in call.words_behind(Arg::strings, Arg::count)? {
        // SAFETY: the call's own argument points to it.
        source.extend_from_slice(unsafe {
            match lengths.as_mut().and_then(Iterator::next) {
                None | Some(0) => memory::text(string)?,
                Some(len) => memory::bulk(string, len)?,
            }
        });
    }
    Some(source)
}

/// The binaries behind an array of pointers; null where one is null or cannot be read.
///
/// # Safety
/// As for all of [`memory`].
pub unsafe fn binaries(call: &Call<'_>, array: u64, sizes: Vec<u64>) -> Option<Value> {
    // SAFETY: passed on to the caller.
    unsafe {
        let addresses = memory::words(array, sizes.len() as u64)?;
        let stored =
            addresses.zip(sizes).map(|(at, size)| call.session.store(memory::bulk(at, size)?));
        Some(Value::List(stored.map(|data| data.map_or(Value::Null, Value::Data)).collect()))
    }
}

/// The answer to a query for `CL_PROGRAM_BINARIES`, which ties each binary to its source.
///
/// # Safety
/// As for all of [`memory`].
pub unsafe fn fetched_binaries(call: &Call<'_>, array: u64, room: u64) -> Option<Value> {
    // SAFETY: the driver has just answered for this program.
    let query = unsafe { call.query(Function::clGetProgramInfo, &[call.word(Arg::program)]) };
    let mut sizes = query.words(cl::CL_PROGRAM_BINARY_SIZES)?;
    sizes.truncate(room as usize / size_of::<usize>());
    // SAFETY: passed on to the caller.
    let binaries = unsafe { binaries(call, array, sizes) }?;
    force_source::allow(call, &binaries);
    Some(binaries)
}

/// A link's callback may see the program before the link returns it.
pub fn adopt_linked(session: &Session, handle: u64, id: ObjectId) -> ObjectId {
    if session.handles.id(handle) != Some(id) {
        session.handles.insert(handle, id, Details::Program(Arc::default()));
    }
    id
}

pub fn before_build(call: &mut Call<'_>) {
    if call.action() == Action::Link {
        call.promised = Some(call.session.handles.new_id());
    } else if let Details::Program(program) = call.details(Arg::program) {
        lock(&program.described).clear();
        includes::bundle(call, &program);
    }
}

/// # Safety
/// `result` must be what this call has returned.
pub unsafe fn after_build(call: &Call<'_>, result: u64, returned: &Return) {
    let program = if call.promised.is_some() { result } else { call.word(Arg::program) };
    let compiler_ran = returned.status == cl::CL_SUCCESS || is_compiler_error(returned.status);
    if compiler_ran && program != 0 {
        // SAFETY: the driver has accepted the program, or has just made it.
        unsafe {
            describe_build(call.session, call.route, program);
            printing::after_build(call, program);
        }
    }
}

/// Records the log of each device on which the build is over.
///
/// # Safety
/// `handle` must be a valid program.
pub unsafe fn describe_build(session: &Session, route: Route, handle: u64) {
    // SAFETY: the caller vouches for the program.
    for (device, status, query) in unsafe { builds(&route, handle) } {
        if let Some((program, device)) = session.handles.id(handle).zip(session.handles.id(device))
            && matches!(status, cl::CL_BUILD_SUCCESS | cl::CL_BUILD_ERROR)
        {
            let log = query.text(cl::CL_PROGRAM_BUILD_LOG).unwrap_or_default();
            let succeeded = status == cl::CL_BUILD_SUCCESS;
            session.note(Fact::Build(facts::Build { program, device, succeeded, log }));
        }
    }
}

/// Each device of a program, with the status of its build and a way to ask for more.
///
/// # Safety
/// `program` must stay valid as long as the queries live.
pub unsafe fn builds(route: &Route, program: u64) -> impl Iterator<Item = (u64, i32, Query<'_>)> {
    // SAFETY: the caller vouches for the program.
    let query = unsafe { Query::new(route, Function::clGetProgramInfo, &[program]) };
    query.words(cl::CL_PROGRAM_DEVICES).into_iter().flatten().filter_map(move |device| {
        // SAFETY: the program keeps its devices alive.
        let query =
            unsafe { Query::new(route, Function::clGetProgramBuildInfo, &[program, device]) };
        Some((device, query.number(cl::CL_PROGRAM_BUILD_STATUS)? as i32, query))
    })
}
