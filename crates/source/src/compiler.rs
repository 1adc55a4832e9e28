//! Both ends of the conversation with the child that runs libclang on a trace's sources.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use cltape_format::facts::End;
use cltape_process::child::{self, Child};
use cltape_process::private_temporary_folder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clang::Libclang;
use crate::footprint::groups::{GroupUses, group_uses};
use crate::portability::{self, CompileError, Language};
use crate::preprocessing::{DeviceMacros, preprocess};
use crate::syntax::{self, Syntax};
use crate::virtual_files::VirtualFiles;
use crate::{Error, Installation, KernelFootprint, Target, Unit, footprint, pruning};

/// Variables through which clang would search further folders, or take further arguments.
const CLANG_VARIABLES: [&str; 4] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS"];

/// Names the child's own folder.
const SCRATCH: &str = "CLTAPE_SCRATCH";

pub(crate) fn scratch() -> PathBuf {
    env::var_os(SCRATCH).map_or_else(env::temp_dir, Into::into)
}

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

/// libclang at arm's length: each call starts a child, and survives whatever becomes of it.
#[derive(Debug, Clone)]
pub struct Compiler {
    command: Vec<OsString>,
    limits: CompilerLimits,
}

#[derive(Serialize, Deserialize)]
struct Question<'a> {
    topic: Topic<'a>,
    target: Cow<'a, Target>,
    limits: CompilerLimits,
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
        Self { command, limits: CompilerLimits::default() }
    }

    pub fn with_limits(self, limits: CompilerLimits) -> Self {
        Self { limits, ..self }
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
        (units, macros): (&[Unit], &[DeviceMacros]),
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
        let request = Question { topic, target: Cow::Borrowed(target), limits: self.limits };
        // The parent owns the child's temporary folder, as a killed child cannot tidy up.
        let scratch = private_temporary_folder("cltape-clang-").map_err(Error::not_run)?;
        let (end, reply) = self.run(&request, scratch.path()).map_err(Error::not_run)?;
        match reply {
            Some(reply) => reply,
            None if end.timed_out => Err(Error::TimedOut(self.limits.time)),
            None if end.signal.is_some() => Err(Error::Crashed(format!("it {end}"))),
            None => Err(Error::not_run(format!("it {end}, and gave no reply"))),
        }
    }

    fn run<T: DeserializeOwned>(
        &self,
        request: &Question,
        scratch: &Path,
    ) -> io::Result<(End, Option<Reply<T>>)> {
        // A pragma can make clang write a temporary file, unless its folder for those is no folder.
        let no_folder = scratch.join("no-folder");
        fs::write(&no_folder, "")?;
        let mut command = child::command(&self.command)?;
        command.env(SCRATCH, scratch).env(cltape_system::TEMPORARY_FOLDER, no_folder);
        for variable in CLANG_VARIABLES {
            command.env_remove(variable);
        }
        Child::run(&mut command, request, self.limits.time)
    }
}

/// Answers one request of a [`Compiler`]. It limits the calling process for good, so that process
/// should exit afterwards.
pub fn serve_footprints() -> io::Result<()> {
    let (Question { topic, target, limits }, mut parent) = child::accept()?;
    match topic {
        Topic::Footprints(units) => {
            parent.reply(&answer(limits, |files, _| footprint::measure(files, &units, &target)))
        }
        Topic::FirstError(unit, language) => parent
            .reply(&answer(limits, |files, _| portability::first_error(files, &unit, &language))),
        Topic::Groups(units, macros) => {
            parent.reply(&answer(limits, |files, _| group_uses(files, (&units, &macros), &target)))
        }
        Topic::Prune(unit, kernels) => {
            parent.reply(&answer(limits, |files, _| pruning::prune(files, &unit, &target, kernels)))
        }
        Topic::Syntax(unit, macros, wanted) => parent.reply(&answer(limits, |files, installed| {
            let text = preprocess(&installed.clang()?, &unit, &target, &macros)?;
            syntax::read(files, text, (&unit.options, &target), &wanted)
        })),
    }
}

fn answer<T>(
    limits: CompilerLimits,
    work: impl FnOnce(&VirtualFiles<'_>, &Installation) -> Result<T, Error>,
) -> Reply<T> {
    let libclang = Libclang::load()?;
    let installation = libclang.installation()?;
    cltape_system::limit_memory(limits.memory_bytes).map_err(Error::not_run)?;
    let found = work(&VirtualFiles::new(libclang, &installation.headers)?, &installation)?;
    Ok((installation, found))
}
