//! What a build needs on this driver: its options, its headers, and a binary that fits.

use std::path::PathBuf;
use std::{env, fs, io};

use cltape_format::Args;
use cltape_format::api::{Action, Arg, Function, ObjectType, Version};
use cltape_format::device::DeviceInfo;
use cltape_model::Process;
use cltape_plan::{BuildOptions, Expected, Invocation};
use cltape_source::options::{self, Kind, is_unportable};
use opencl_sys as cl;

use super::Result;
use super::dispatcher::{Dispatcher, Handle};
use super::log::PlayerLog;
use super::raw_call::RawCall;
use crate::job::{Halt, Job, Message};
use crate::shared_progress::ProgressSlot;
use crate::sys;

/// Without it some drivers cannot say which arguments take handles.
const ARGUMENT_INFO: &str = "-cl-kernel-arg-info";

const MISSING_HEADER: &str = "this compiler asks for a header that the trace lacks: a trace holds \
    only those that the recording device's compiler read";

pub struct Builder<'a> {
    job: &'a Job,
    slot: &'a ProgressSlot,
    log: &'a PlayerLog,
    /// Builds run here, so that a relative path finds the bundled headers and nothing else.
    workshop: PathBuf,
    folders: usize,
    /// Whether any build got the option for argument info from cltape.
    has_added_option: bool,
    /// Why a failure of the last build would not be the device's fault.
    excuse: Option<String>,
}

impl<'a> Builder<'a> {
    pub fn new(job: &'a Job, slot: &'a ProgressSlot, log: &'a PlayerLog) -> io::Result<Self> {
        let workshop = job.folder.workshop(job.process);
        fs::create_dir(&workshop)?;
        Ok(Self { job, slot, log, workshop, folders: 0, has_added_option: false, excuse: None })
    }

    /// The options as this driver gets them. Their headers are unpacked.
    pub fn options(
        &mut self,
        it: &Invocation,
        given: &BuildOptions,
        dispatcher: &Dispatcher<'_>,
    ) -> Result<String> {
        let device = dispatcher.device_for(it.args());
        self.excuse.clone_from(&given.excuse);
        let mut text = match dispatcher.is_recorded_driver(it.device) {
            true => given.text.clone(),
            false => self.portable(it, given, &dispatcher.device(device).info),
        };
        if dispatcher.find(Function::clGetKernelArgInfo, device).is_some()
            && !self.job.spared.argument_info
            && it.action() != Action::Link
            && !text.contains(ARGUMENT_INFO)
        {
            text = format!("{ARGUMENT_INFO} {text}");
            self.has_added_option = true;
        }
        if let Some(headers) = &given.headers {
            // A relative name is the same in every replay, so drivers' caches still work.
            self.folders += 1;
            let name = format!("includes-{}", self.folders);
            let folder = self.workshop.join(&name);
            let unpacked = fs::create_dir(&folder).and_then(|()| headers.write_files(&folder));
            unpacked.map_err(|error| {
                Halt::incomplete(format!("its headers could not be unpacked: {error}"))
            })?;
            for name in [name].into_iter().chain(sys::second_name(&folder)) {
                text += &format!(" -I {name}");
            }
        }
        Ok(text)
    }

    fn portable(&mut self, it: &Invocation, given: &BuildOptions, device: &DeviceInfo) -> String {
        let is_old = device.version() < Some(Version(2, 0));
        let mut kept = options::split(&given.text);
        kept.retain(|option| {
            let reason = match &option.kind {
                Kind::Standard(standard) if is_old && standard.as_str() > "CL1.2" => {
                    // A build that had failed has no results.
                    if given.asks_for_standard && !it.expected.is_failure() {
                        let why = options::why_incomplete(option.text);
                        self.log.write(&Message::Departed(self.slot.call(), why));
                        self.excuse.get_or_insert(BuildOptions::excuse_for(option.text));
                    }
                    "the device has OpenCL C 1.2 at most"
                }
                _ if is_unportable(option.text) => "not every driver takes it",
                _ => return true,
            };
            self.log.adapted(format!("the build option {} was left out: {reason}", option.text));
            false
        });
        options::join(kept)
    }

    /// Makes a call, and in the workshop if it runs the compiler.
    pub fn around<T>(&self, function: Function, call: impl FnOnce() -> T) -> T {
        if !function.spec().action.runs_compiler() {
            return call();
        }
        // Afterwards drivers may again open paths that the user's variables give as relative.
        let before = env::current_dir();
        env::set_current_dir(&self.workshop).ok();
        let built = call();
        before.and_then(env::set_current_dir).ok();
        built
    }

    /// Adds the compiler's log to a failed build. With headers or options missing it is not the
    /// device's fault.
    pub fn explain(
        &self,
        halt: Halt,
        (it, result): (&Invocation, u64),
        dispatcher: &Dispatcher<'_>,
    ) -> Halt {
        let (args, device) = (it.args(), dispatcher.device_for(it.args()));
        let raw = match it.action() {
            Action::Link => result,
            action if action.runs_compiler() => dispatcher.raw(args.subject(), ObjectType::Program),
            _ => return halt,
        };
        // With the option, NVIDIA cannot build or link a kernel that has no parameters.
        self.slot.option_in_doubt.set(self.has_added_option.into());
        let (program, root) =
            (Handle { raw, kind: ObjectType::Program, device }, dispatcher.root(device));
        // SAFETY: the call has just built or made the program.
        let ask =
            || unsafe { dispatcher.query(Function::clGetProgramBuildInfo, program, &[root.raw]) };
        let log = (raw != 0).then(ask).and_then(|query| query.text(cl::CL_PROGRAM_BUILD_LOG));
        // These are clang's words.
        let lacks_header = log.as_ref().is_some_and(|log| log.contains("' file not found"));
        let excuse = self.excuse.as_deref().or(lacks_header.then_some(MISSING_HEADER));
        let halt = excuse.map_or(halt, Halt::incomplete);
        Halt { log: log.filter(|log| !log.trim().is_empty()), ..halt }
    }
}

/// A binary for another device or driver than the one that gets it.
pub struct ForeignBinary {
    /// Whether it is for this platform, whose driver may take it all the same.
    pub is_worth_trying: bool,
    pub refusal: Halt,
}

impl ForeignBinary {
    pub fn of(it: &Invocation, here: &DeviceInfo, process: &Process) -> Option<Self> {
        if it.function != Function::clCreateProgramWithBinary || it.expected != Expected::Success {
            return None;
        }
        let first = it.args().get(Arg::devices).objects().next();
        let recorded = first.and_then(|id| process.device(process.objects.device_of(id)?));
        let is_same = |name| recorded.is_some_and(|it| it.info.text(name) == here.text(name));
        let name = recorded.map_or("another device", |it| it.info.name());
        let refusal = Halt::incomplete(format!(
            "the program comes from a binary for {name}, whose source the trace never saw; \
             record again with --force-source"
        ));
        let fits = is_same("CL_DEVICE_NAME") && is_same("CL_DRIVER_VERSION");
        let is_worth_trying = recorded.is_some_and(|it| it.info.has_platform_of(here));
        (!fits).then_some(Self { is_worth_trying, refusal })
    }
}

/// `CL_PROGRAM_BINARIES` writes through the pointers that it is given.
pub fn give_room_for_binaries(args: Args<'_>, raw: &mut RawCall, dispatcher: &Dispatcher<'_>) {
    if args.function == Function::clGetProgramInfo
        && args.asks_for(cl::CL_PROGRAM_BINARIES)
        && raw.word(Arg::param_value) != 0
        && let Some(about) = dispatcher.ask(args.function, args.subject(), &[])
    {
        let sizes = about.words(cl::CL_PROGRAM_BINARY_SIZES).unwrap_or_default();
        let rooms: Vec<_> =
            sizes.into_iter().map(|size| raw.keep(&vec![0; size as usize])).collect();
        let size = args.int(Arg::param_value_size).min(size_of_val(&rooms[..]) as u64);
        raw.set(Arg::param_value_size, size);
        raw.point_to_words(Arg::param_value, rooms);
    }
}
