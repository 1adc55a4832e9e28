//! Programs: built from the trace alone, and from source where a binary is for another device.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::{env, fs, io};

use cltape_format::api::abi::word;
use cltape_format::api::{Action, Arg, Function, ObjectType, Version};
use cltape_format::{Call, Data, ObjectId, Value};
use cltape_model::{Build, Model, Origin};
use cltape_source::Unit;
use cltape_source::options::{self, Kind};
use opencl_sys as cl;

use super::handles::{Handle, succeeded};
use super::marshal::Request;
use super::{Player, Result};
use crate::job::Halt;
use crate::survey::Survey;

/// Without it some drivers cannot say which arguments take handles.
const ARGUMENT_INFO: &str = "-cl-kernel-arg-info";

pub struct Programs {
    /// Builds run here, so that a relative path finds the bundled headers and nothing else.
    workshop: PathBuf,
    folders: usize,
    /// Whether any build got [`ARGUMENT_INFO`] from cltape.
    has_added_option: bool,
    /// The programs from binaries that were built from their source instead.
    from_source: HashSet<ObjectId>,
    /// The whole trace, in which another process may have fetched a binary.
    all_processes: OnceCell<Model>,
}

/// A build's source and options, as this driver gets them.
struct Recipe {
    /// Given where the source had to change.
    source: Option<Vec<u8>>,
    options: String,
    /// Why headers may be missing.
    gaps: Vec<String>,
}

impl Programs {
    pub fn new(workshop: PathBuf) -> io::Result<Self> {
        fs::create_dir(&workshop)?;
        Ok(Self {
            workshop,
            folders: 0,
            has_added_option: false,
            from_source: HashSet::new(),
            all_processes: OnceCell::new(),
        })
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
                args.get(Arg::strings).data().map(|data| self.trace.read(data)).transpose()?;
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

    fn create_from_binaries(
        &mut self,
        call: &Call,
        binaries: &[Value],
        mut request: Request,
    ) -> Result {
        let args = call.args();
        let here = &self.device(request.device).info;
        let recorded =
            args.get(Arg::devices).objects().next().and_then(|id| self.recorded_device(id));
        let is_same =
            |name| recorded.is_some_and(|recorded| recorded.text(name) == here.text(name));
        let is_same_device = is_same("CL_DEVICE_NAME") && is_same("CL_DRIVER_VERSION");
        let unportable = Halt::incomplete(format!(
            "the program comes from a binary for {}, whose source the trace never saw; record \
             again with --force-source",
            recorded.map_or("another device", |recorded| recorded.name()),
        ));
        if let Some(id) = call.result().object().filter(|_| !is_same_device) {
            let is_same_platform = is_same("CL_PLATFORM_NAME");
            if let Some(build) = binaries.iter().find_map(|binary| self.source_of(binary.data()?)) {
                self.log.adapted(
                    "a program from a binary was built from the source that the binary came from",
                );
                let context = Handle {
                    raw: request.word(Arg::context),
                    kind: ObjectType::Context,
                    device: request.device,
                };
                let program = self.rebuild(&build, context)?;
                self.bind(id, program.kind, program.raw, program.device);
                self.programs.from_source.insert(id);
                return Ok(());
            } else if !is_same_platform {
                return Err(unportable);
            }
        }
        // Two recorded devices may be one here, which gets the first one's binary.
        let (mut devices, mut lengths, mut pointers) = (Vec::new(), Vec::new(), Vec::new());
        for (device, binary) in args.get(Arg::devices).list().iter().zip(binaries) {
            let device =
                device.object().and_then(|id| self.handle(id)).map_or(0, |device| device.raw);
            if call.error().is_some() || !devices.contains(&device) {
                let binary = binary.data().map(|data| self.trace.read(data)).transpose()?;
                devices.push(device);
                lengths.push(binary.as_ref().map_or(0, |binary| binary.len() as u64));
                pointers.push(binary.map_or(0, |binary| request.keep(None, &binary)));
            }
        }
        request.set(Arg::num_devices, devices.len() as u64);
        request.point_to_words(Arg::devices, &devices);
        request.point_to_words(Arg::lengths, &lengths);
        request.point_to_words(Arg::binaries, &pointers);
        request.point(Arg::binary_status, &vec![0; 4 * devices.len()]);
        self.conclude(call, request)
            .map(drop)
            .map_err(|halt| if is_same_device { halt } else { unportable })
    }

    fn source_of(&self, binary: &Data) -> Option<Rc<Build>> {
        let everywhere =
            || self.programs.all_processes.get_or_init(|| Survey::of(self.trace).model);
        let build = self
            .model
            .binaries()
            .build_of(binary)
            .or_else(|| everywhere().binaries().build_of(binary))?;
        is_portable(build).then(|| Rc::clone(build))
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

    fn recipe(&mut self, call: &Call, build: Option<&Build>, device: usize) -> Result<Recipe> {
        let recorded = call.args().get(Arg::options).text().into_owned();
        let is_recorded_driver = self.is_recorded_driver(call.args());
        let is_old = self.device(device).info.version() < Some(Version(2, 0));
        let mut kept = options::split(&recorded);
        kept.retain(|option| match option.kind {
            // The files are bundled, and the source names them directly.
            Kind::IncludePath(_) | Kind::ForcedInclude(_) => false,
            Kind::FileAccess => {
                self.log.adapted(format!(
                    "the build option {} was left out: it names a file",
                    option.text
                ));
                false
            }
            Kind::Standard(ref standard)
                if !is_recorded_driver && is_old && standard.as_str() > "CL1.2" =>
            {
                self.log.adapted(format!(
                    "the build option {} was left out: the device has OpenCL C 1.2 at most",
                    option.text
                ));
                false
            }
            _ if !is_recorded_driver && is_unportable(option.text) => {
                self.log.adapted(format!(
                    "the build option {} was left out: not every driver takes it",
                    option.text
                ));
                false
            }
            _ => true,
        });
        let mut recipe = Recipe { source: None, options: options::join(kept), gaps: Vec::new() };
        let has_argument_info = self.find(Function::clGetKernelArgInfo, device).is_some();
        if has_argument_info
            && !self.job.spared.argument_info
            && call.action() != Action::Link
            && !recipe.options.contains(ARGUMENT_INFO)
        {
            recipe.options = format!("{ARGUMENT_INFO} {}", recipe.options);
            self.programs.has_added_option = true;
        }
        let Some((build, Origin::Source(source))) = build.map(|build| (build, &build.origin))
        else {
            return Ok(recipe);
        };
        let unit = Unit::recorded(self.trace, build, source)?;
        recipe.gaps = unit.gaps();
        recipe.gaps.iter().for_each(|gap| self.log.note(format!("headers may be missing: {gap}")));
        if !unit.includes.directives.is_empty() {
            let relocated = unit.relocate().map_err(|error| Halt::incomplete(error.to_string()))?;
            // A relative name is the same in every replay, so drivers' caches still work.
            self.programs.folders += 1;
            let name = format!("includes-{}", self.programs.folders);
            let folder = self.programs.workshop.join(&name);
            fs::create_dir(&folder).and_then(|()| relocated.write_files(&folder)).map_err(
                |error| Halt::incomplete(format!("its headers could not be unpacked: {error}")),
            )?;
            recipe.options += &format!(" -I {name}");
            recipe.source = Some(relocated.source);
        }
        Ok(recipe)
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

    /// Does a recorded build again in `context`, with all that it was made of.
    fn rebuild(&mut self, build: &Build, context: Handle) -> Result<Handle> {
        let recipe = self.recipe(&build.call, Some(build), context.device)?;
        let options = c_text(recipe.options.as_bytes());
        let program = match &build.origin {
            Origin::Binary(Some(earlier)) => return self.rebuild(earlier, context),
            Origin::Linked(inputs) => {
                let inputs = inputs
                    .iter()
                    .map(|input| self.rebuild(input, context))
                    .collect::<Result<Vec<_>>>()?;
                let list: Vec<_> = inputs.iter().map(|input| input.raw as usize).collect();
                let words = [
                    context.raw,
                    0,
                    0,
                    word(options.as_ptr()),
                    list.len() as u64,
                    word(list.as_ptr()),
                    0,
                    0,
                ];
                // SAFETY: the programs were just made, and the list is as long as is said.
                let raw = unsafe { self.create(Function::clLinkProgram, &words) }?;
                inputs.into_iter().for_each(|input| self.release(input));
                return Ok(Handle { raw, kind: ObjectType::Program, device: context.device });
            }
            Origin::Source(source) => match &recipe.source {
                Some(relocated) => self.program_of(context, relocated)?,
                None => self.program_of(context, &self.trace.read(source)?)?,
            },
            _ => return Err(Halt::incomplete("the binary's source is not in the trace")),
        };
        let headers = build
            .named_headers
            .iter()
            .map(|(_, text)| self.program_of(context, &self.trace.read(text)?));
        let headers = headers.collect::<Result<Vec<_>>>()?;
        let names: Vec<_> =
            build.named_headers.iter().map(|(name, _)| c_text(name.as_bytes())).collect();
        let name_list: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let header_list: Vec<_> = headers.iter().map(|header| header.raw as usize).collect();
        let mut words = vec![program.raw, 0, 0, word(options.as_ptr())];
        match (build.call.action(), headers.len() as u64) {
            (Action::Build, _) => {}
            (_, 0) => words.extend([0; 3]),
            (_, count) => {
                words.extend([count, word(header_list.as_ptr()), word(name_list.as_ptr())])
            }
        }
        words.extend([0; 2]);
        // SAFETY: the programs were just made, and the lists are as long as is said.
        let status = self.in_workshop(|| unsafe { self.call(build.call.function, &words) });
        headers.into_iter().for_each(|header| self.release(header));
        succeeded(build.call.function, status)
            .map_err(|halt| self.explain(halt, program, &recipe))?;
        Ok(program)
    }

    fn in_workshop<T>(&self, build: impl FnOnce() -> T) -> T {
        // Afterwards drivers may again open paths that the user's variables give as relative.
        let before = env::current_dir();
        env::set_current_dir(&self.programs.workshop).ok();
        let built = build();
        before.and_then(env::set_current_dir).ok();
        built
    }

    /// Adds the compiler's log to a failed build. With headers missing it is the trace's fault.
    fn explain(&self, halt: Halt, program: Handle, recipe: &Recipe) -> Halt {
        // With the option, NVIDIA cannot build or link a kernel that has no parameters.
        self.seat.option_in_doubt.set(self.programs.has_added_option.into());
        let device = self.device(program.device).handle;
        let query = (program.raw != 0)
            .then(|| self.query(Function::clGetProgramBuildInfo, program, &[device]));
        let log = query.and_then(|query| query.text(cl::CL_PROGRAM_BUILD_LOG));
        let halt = match recipe.gaps.first() {
            Some(gap) => {
                Halt::incomplete(format!("the build failed, and headers may be missing: {gap}"))
            }
            None => halt,
        };
        Halt { log: log.filter(|log| !log.trim().is_empty()), ..halt }
    }

    /// `CL_PROGRAM_BINARIES` writes through the pointers that it is given.
    pub(super) fn give_room_for_binaries(&self, call: &Call, request: &mut Request) {
        let args = call.args();
        let asks_for_binaries = call.function == Function::clGetProgramInfo
            && args.asks_for(cl::CL_PROGRAM_BINARIES)
            && request.word(Arg::param_value) != 0;
        if let Some(program) =
            args.subject().and_then(|id| self.handle(id)).filter(|_| asks_for_binaries)
        {
            let sizes = self.query(call.function, program, &[]).words(cl::CL_PROGRAM_BINARY_SIZES);
            let rooms =
                sizes.into_iter().flatten().map(|size| request.keep(None, &vec![0; size as usize]));
            let rooms: Vec<_> = rooms.collect();
            let size = args.int(Arg::param_value_size).min(size_of_val(&rooms[..]) as u64);
            request.point_to_words(Arg::param_value, &rooms);
            request.set(Arg::param_value_size, size);
        }
    }
}

fn is_portable(build: &Build) -> bool {
    build.sources().1
}

pub fn is_compiler_error(status: i32) -> bool {
    matches!(
        status,
        cl::CL_BUILD_PROGRAM_FAILURE | cl::CL_COMPILE_PROGRAM_FAILURE | cl::CL_LINK_PROGRAM_FAILURE
    )
}

/// Options that only tune a compiler, and that some drivers refuse.
fn is_unportable(option: &str) -> bool {
    const PREFIXES: [&str; 10] = [
        "-cl-nv-",
        "-nv-",
        "-cl-intel-",
        "-cl-ext=",
        "-cl-amd",
        "-fno-bin-",
        "-fbin-",
        "-O",
        "-legacy",
        "-qcom-",
    ];
    option == "-g" || PREFIXES.iter().any(|prefix| option.starts_with(prefix))
}

fn c_text(text: &[u8]) -> Vec<u8> {
    [text, b"\0"].concat()
}
