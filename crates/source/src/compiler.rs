//! Both ends of the conversation with the child that runs libclang on a trace's sources.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, io};

use cltape_process::server::{Client, Server};
use cltape_process::{child, private_temporary_folder};
use cltape_system::locks::lock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clang::Libclang;
use crate::footprint::groups::{GroupUses, group_uses};
use crate::portability::{self, CompileError, Language};
use crate::preprocessing::{DeviceMacros, preprocess};
use crate::syntax::{self, Syntax};
use crate::virtual_files::VirtualFiles;
use crate::{
    DeviceProgram, Error, Installation, KernelFootprint, Target, Unit, footprint, pruning,
};

/// Variables through which clang would search further folders, or take further arguments.
const CLANG_VARIABLES: [&str; 4] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS"];

/// A child that has taken this long for an answer may hold much memory, and is cheap to replace.
const LONG_ANSWER: Duration = Duration::from_secs(1);

/// What libclang may spend on one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompilerLimits {
    pub time: Duration,
    pub memory_bytes: u64,
}

impl Default for CompilerLimits {
    fn default() -> Self {
        Self { time: Duration::from_secs(30), memory_bytes: 2 << 30 }
    }
}

/// libclang in a child process, whose crash or hang is only an error. Loading libclang takes ten
/// times as long as reading a small source, so the child stays for the next question.
#[derive(Debug, Clone)]
pub struct Compiler {
    command: Vec<OsString>,
    limits: CompilerLimits,
    idle: Arc<Mutex<Option<Server>>>,
}

#[derive(Serialize, Deserialize)]
struct Question<'a> {
    topic: Topic<'a>,
    target: Cow<'a, Target>,
    limits: CompilerLimits,
    /// The folder for the child's temporary files. As a path it would have to be UTF-8.
    scratch: OsString,
}

#[derive(Serialize, Deserialize)]
enum Topic<'a> {
    Footprints(Cow<'a, [Unit]>),
    FirstError(Cow<'a, Unit>, Cow<'a, Language>),
    /// With a device's macros for each unit.
    Groups(Cow<'a, [Unit]>, Cow<'a, [DeviceMacros]>),
    /// With the kernels to keep.
    Prune(Cow<'a, Unit>, Vec<String>),
    /// With the functions to read.
    Syntax(Cow<'a, Unit>, Cow<'a, DeviceMacros>, Vec<String>),
}

/// What the topic asks for, and who says so.
type Reply<T> = Result<(Installation, T), Error>;

impl Compiler {
    /// `command` is the program and arguments of a process that calls [`serve_footprints`].
    pub fn new(command: Vec<OsString>) -> Self {
        Self { command, limits: CompilerLimits::default(), idle: Arc::default() }
    }

    pub fn with_limits(self, limits: CompilerLimits) -> Self {
        Self { limits, ..Self::new(self.command) }
    }

    /// Sizes every kernel of one program. Several units are the inputs of one `clLinkProgram`.
    ///
    /// A kernel that is not in the result was hidden by errors or macros: its size is unknown.
    pub fn footprints(
        &self,
        units: &[Unit],
        target: &Target,
    ) -> Result<Vec<KernelFootprint>, Error> {
        Ok(self.ask(Topic::Footprints(units.into()), target)?.1)
    }

    pub(crate) fn first_error(
        &self,
        unit: &Unit,
        language: &Language,
    ) -> Result<Option<CompileError>, Error> {
        let topic = Topic::FirstError(Cow::Borrowed(unit), Cow::Borrowed(language));
        Ok(self.ask(topic, &Target::default())?.1)
    }

    pub(crate) fn group_uses(
        &self,
        DeviceProgram { units, macros }: &DeviceProgram,
        target: &Target,
    ) -> Result<GroupUses, Error> {
        Ok(self.ask(Topic::Groups(units.into(), macros.into()), target)?.1)
    }

    /// The unit without the functions that none of these kernels needs. Lines keep their numbers.
    pub fn prune(&self, unit: &Unit, target: &Target, kernels: Vec<String>) -> Result<Unit, Error> {
        Ok(self.ask(Topic::Prune(Cow::Borrowed(unit), kernels), target)?.1)
    }

    /// The unit as a device with these macros reads it. Only the `wanted` functions get bodies, and
    /// those that they call.
    pub fn syntax(
        &self,
        (unit, target): (&Unit, &Target),
        macros: &DeviceMacros,
        wanted: Vec<String>,
    ) -> Result<Syntax, Error> {
        Ok(self.ask(Topic::Syntax(Cow::Borrowed(unit), Cow::Borrowed(macros), wanted), target)?.1)
    }

    /// The libclang that [`Self::footprints`] uses, once it has compiled a kernel.
    pub fn probe(&self) -> Result<Installation, Error> {
        let source = b"kernel void probe(global uint *out) { *out = get_global_id(0); }".to_vec();
        let topic = Topic::Footprints(vec![Unit { source, ..Unit::default() }].into());
        let (installation, kernels): (_, Vec<KernelFootprint>) =
            self.ask(topic, &Target::default())?;
        match kernels.iter().flat_map(|kernel| &kernel.unknowns).next() {
            Some(unknown) => Err(Error::not_run(format!("it fails on a test kernel: {unknown}"))),
            None => Ok(installation),
        }
    }

    fn ask<T: DeserializeOwned>(&self, topic: Topic<'_>, target: &Target) -> Reply<T> {
        // The parent owns the child's temporary folder, as a killed child cannot tidy up.
        let folder = private_temporary_folder("cltape-clang-").map_err(Error::not_run)?;
        let (target, scratch) = (Cow::Borrowed(target), folder.path().into());
        let question = Question { topic, target, limits: self.limits, scratch };
        let idle = lock(&self.idle).take();
        match idle.map(|child| self.ask_child(child, &question)) {
            // Earlier sources may be the cause, so only a new child's failure counts.
            None | Some(Err(Error::Crashed(_) | Error::NotRun(_))) => {
                self.ask_child(self.start().map_err(Error::not_run)?, &question)
            }
            Some(reply) => reply,
        }
    }

    fn ask_child<T: DeserializeOwned>(&self, mut child: Server, question: &Question) -> Reply<T> {
        let began = Instant::now();
        let reply = match child.ask(question, self.limits.time).map_err(Error::not_run)? {
            Ok(reply) => reply,
            Err(end) if end.timed_out => Err(Error::TimedOut(self.limits.time)),
            Err(end) if end.signal.is_some() => Err(Error::Crashed(format!("it {end}"))),
            Err(end) => Err(Error::not_run(format!("it {end}, and gave no reply"))),
        };
        let is_sound = matches!(
            reply,
            Ok(_) | Err(Error::DoesNotCompile(_) | Error::InvalidUnit(_) | Error::Unreadable(_))
        );
        if is_sound && began.elapsed() < LONG_ANSWER {
            *lock(&self.idle) = Some(child);
        }
        reply
    }

    fn start(&self) -> io::Result<Server> {
        let mut command = child::command(&self.command)?;
        // A pragma can make clang write a temporary file, unless its folder for those is no folder.
        command.env(cltape_system::TEMPORARY_FOLDER, env::current_exe()?);
        for variable in CLANG_VARIABLES {
            command.env_remove(variable);
        }
        Server::start(&mut command)
    }
}

/// Answers the questions of a [`Compiler`]. It limits the calling process for good, so that process
/// should exit afterwards.
pub fn serve_footprints() -> io::Result<()> {
    let (mut client, mut loaded) = (Client::accept()?, None);
    while let Some(Question { topic, target, limits, scratch }) = client.next_question()? {
        let scratch = Path::new(&scratch);
        let loaded = loaded.get_or_insert_with(|| Loaded::new(limits));
        let at = (loaded, scratch);
        match topic {
            Topic::Footprints(units) => {
                client.reply(&answer(at, |files, _| footprint::measure(files, &units, &target)))
            }
            Topic::FirstError(unit, language) => client
                .reply(&answer(at, |files, _| portability::first_error(files, &unit, &language))),
            Topic::Groups(units, macros) => {
                client.reply(&answer(at, |files, _| group_uses(files, (&units, &macros), &target)))
            }
            Topic::Prune(unit, kernels) => {
                client.reply(&answer(at, |files, _| pruning::prune(files, &unit, &target, kernels)))
            }
            Topic::Syntax(unit, macros, wanted) => client.reply(&answer(at, |files, installed| {
                let text = preprocess((&installed.clang()?, scratch), &unit, &target, &macros)?;
                syntax::read(files, text, (&unit.options, &target), &wanted)
            })),
        }?;
    }
    Ok(())
}

struct Loaded {
    libclang: &'static Libclang,
    installation: Installation,
    /// Whether it has shown that it can be confined.
    is_verified: bool,
}

impl Loaded {
    fn new(limits: CompilerLimits) -> Result<Self, Error> {
        let libclang = Libclang::load()?;
        let installation = libclang.installation()?;
        cltape_system::limit_memory(limits.memory_bytes).map_err(Error::not_run)?;
        Ok(Self { libclang, installation, is_verified: false })
    }
}

fn answer<T>(
    (loaded, scratch): (&mut Result<Loaded, Error>, &Path),
    work: impl FnOnce(&VirtualFiles<'_>, &Installation) -> Result<T, Error>,
) -> Reply<T> {
    let Loaded { libclang, installation, is_verified } =
        loaded.as_mut().map_err(|error| error.clone())?;
    let files = VirtualFiles::new(libclang, &installation.headers, scratch)?;
    if !*is_verified {
        files.verify()?;
        *is_verified = true;
    }
    Ok((installation.clone(), work(&files, installation)?))
}
