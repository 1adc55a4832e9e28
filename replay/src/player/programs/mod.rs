//! Programs, built from the trace alone.

mod binaries;
mod recipe;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::{env, fs, io};

use cltape_format::api::abi::word;
use cltape_format::api::{Action, Arg, Function, ObjectType};
use cltape_format::{Call, ObjectId, Value};
use cltape_model::{Build, Model};
use opencl_sys as cl;

use super::handles::Handle;
use super::{Player, Result};
use crate::job::Halt;
use recipe::Recipe;

pub struct Programs {
    /// Builds run here, so that a relative path finds the bundled headers and nothing else.
    workshop: PathBuf,
    folders: usize,
    /// Whether any build got the option for argument info from cltape.
    has_added_option: bool,
    /// The programs from binaries that were built from their source instead.
    from_source: HashSet<ObjectId>,
    /// The programs that no longer have the source that they were created with.
    replaced: HashSet<ObjectId>,
    /// The whole trace, in which another process may have fetched a binary.
    all_processes: OnceCell<Model>,
}

impl Programs {
    pub fn new(workshop: PathBuf) -> io::Result<Self> {
        fs::create_dir(&workshop)?;
        Ok(Self {
            workshop,
            folders: 0,
            has_added_option: false,
            from_source: HashSet::new(),
            replaced: HashSet::new(),
            all_processes: OnceCell::new(),
        })
    }

    fn is_replaced(&self, build: &Call) -> bool {
        build.args().object(Arg::program).is_some_and(|id| self.replaced.contains(&id))
    }
}

impl Player<'_> {
    pub(super) fn create_program(&mut self, call: &Call) -> Result {
        let (args, mut request) = (call.args(), self.request(call)?);
        if let Value::List(binaries) = args.get(Arg::binaries) {
            return self.create_from_binaries(call, binaries, request);
        }
        if call.function == Function::clCreateProgramWithSource {
            // Some drivers follow a null array, and all refuse a count of zero.
            let source =
                args.get(Arg::strings).data().map(|data| self.trace.read_code(data)).transpose()?;
            request.set(Arg::count, u64::from(source.is_some() && args.int(Arg::count) > 0));
            let mut source = source.unwrap_or_default();
            // A length may run past the text. Drivers differ in what they make of the rest.
            if let Some(end) =
                source.iter().position(|&byte| byte == 0).filter(|_| !self.is_recorded_driver(args))
            {
                source.truncate(end);
            }
            let text = request.keep(None, &source);
            request.point_to_words(Arg::strings, &[text]);
            request.point_to_words(Arg::lengths, &[source.len() as u64]);
        }
        self.merge_devices(call, &mut request);
        self.conclude(call, request).map(drop)
    }

    /// Plays a build, a compilation or a link. It never uses a callback, so it ends in the call.
    pub(super) fn build(&mut self, call: &Call, build: Option<&Rc<Build>>) -> Result {
        let args = call.args();
        let id = args.object(Arg::program).filter(|&id| self.handle(id).is_some());
        if id.is_some_and(|id| self.programs.from_source.contains(&id)) {
            return Ok(());
        }
        self.watch_for_hang(call, false);
        let mut request = self.request(call)?;
        self.merge_devices(call, &mut request);
        let has_callback = request.word(Arg::callback) != 0;
        if has_callback {
            request.set(Arg::callback, 0);
            request.set(Arg::user_data, 0);
        }
        let recipe = self.recipe(call, build.map(Rc::as_ref), request.device)?;
        let reached_compiler = call.error().is_none_or(is_compiler_error);
        if let Some((id, source)) = id.zip(recipe.source.as_ref()).filter(|_| reached_compiler) {
            request.set(Arg::program, self.replace_source(id, source)?);
        }
        match recipe.options.as_str() {
            // A link takes no option for argument info, but PoCL gives it where there are none.
            "" => request.set(Arg::options, 0),
            options => request.point(Arg::options, options.as_bytes()),
        }
        let (status, linked) = self.in_workshop(|| request.issue());
        let raw = if call.action() == Action::Link { linked } else { request.word(Arg::program) };
        let program = Handle { raw, kind: ObjectType::Program, device: request.device };
        // With a callback a driver may return success, and tell of a failed build only later.
        let had_failed_later = has_callback && is_compiler_error(status) && self.had_failed(call);
        let settled = if had_failed_later { Ok(()) } else { self.settle(call, status) };
        let settled = settled.map_err(|halt| self.explain(halt, program, &recipe));
        self.adopt(call, &request, linked);
        settled
    }

    /// Whether the trace goes on to say that the build of this call failed.
    fn had_failed(&self, call: &Call) -> bool {
        let program = call.args().object(Arg::program).or(call.result().object());
        let later =
            self.trace.events_of(self.job.process).filter(|event| event.time > call.entered());
        let verdicts = later.filter_map(|event| match event.kind {
            cltape_format::read::EventKind::Fact(fact) => match *fact {
                cltape_format::record::Fact::Build(build) if Some(build.program) == program => {
                    Some(build.succeeded)
                }
                _ => None,
            },
            _ => None,
        });
        verdicts.take(1).any(|succeeded| !succeeded)
    }

    /// Puts a program with other source in the place of `id`, with as many references.
    fn replace_source(&mut self, id: ObjectId, source: &[u8]) -> Result<u64> {
        let unknown = || Halt::incomplete("the program's context is not known");
        let context = self.objects().context_of(id).and_then(|context| self.handle(context));
        let (old, context) = self.handle(id).zip(context).ok_or_else(unknown)?;
        let new = self.program_of(context, source)?;
        for _ in 0..self.objects().get(id).map_or(0, |program| program.references) {
            // SAFETY: the program was just made.
            unsafe { self.call(Function::clRetainProgram, &[new.raw]) };
            self.release(old);
        }
        self.release(new);
        self.bind(id, new.kind, new.raw, old.device);
        self.programs.replaced.insert(id);
        Ok(new.raw)
    }

    fn program_of(&self, context: Handle, source: &[u8]) -> Result<Handle> {
        let (strings, lengths) = ([c_text(source)], [source.len()]);
        let pointers = [strings[0].as_ptr()];
        let words = [context.raw, 1, word(pointers.as_ptr()), word(lengths.as_ptr())];
        // SAFETY: the context is alive, and the string is as long as is said.
        let raw = unsafe { self.create(Function::clCreateProgramWithSource, &words) }?;
        Ok(Handle { raw, kind: ObjectType::Program, device: context.device })
    }

    fn in_workshop<T>(&self, build: impl FnOnce() -> T) -> T {
        // Afterwards drivers may again open paths that the user's variables give as relative.
        let before = env::current_dir();
        env::set_current_dir(&self.programs.workshop).ok();
        let built = build();
        before.and_then(env::set_current_dir).ok();
        built
    }

    /// Adds the compiler's log to a failed build. With headers or options missing it is not the
    /// device's fault.
    fn explain(&self, halt: Halt, program: Handle, recipe: &Recipe) -> Halt {
        // With the option, NVIDIA cannot build or link a kernel that has no parameters.
        self.seat.option_in_doubt.set(self.programs.has_added_option.into());
        let device = self.device(program.device).handle;
        let query = (program.raw != 0)
            .then(|| self.query(Function::clGetProgramBuildInfo, program, &[device]));
        let log = query.and_then(|query| query.text(cl::CL_PROGRAM_BUILD_LOG));
        let halt = match (recipe.gaps.first(), &recipe.lost) {
            (Some(gap), _) => {
                Halt::incomplete(format!("the build failed, and headers may be missing: {gap}"))
            }
            _ if log.as_deref().is_some_and(lacks_a_file) => Halt::incomplete(
                "this compiler asks for a header that the trace lacks: a trace holds only those \
                 that the recording device's compiler read",
            ),
            (None, Some(option)) => {
                Halt::incomplete(format!("the build failed without its option {option}"))
            }
            (None, None) => halt,
        };
        Halt { log: log.filter(|log| !log.trim().is_empty()), ..halt }
    }
}

/// Whether a build's log tells of a missing include, in clang's words.
fn lacks_a_file(log: &str) -> bool {
    log.contains("' file not found")
}

pub fn is_compiler_error(status: i32) -> bool {
    matches!(
        status,
        cl::CL_BUILD_PROGRAM_FAILURE | cl::CL_COMPILE_PROGRAM_FAILURE | cl::CL_LINK_PROGRAM_FAILURE
    )
}

fn c_text(text: &[u8]) -> Vec<u8> {
    [text, b"\0"].concat()
}
