//! Both ends of the conversation with the child that runs libclang on a trace's sources.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::clang::Libclang;
use crate::{Error, Installation, KernelFootprint, Limits, Target, Unit, child, footprint};

/// libclang at arm's length: each call starts a child, and survives whatever becomes of it.
#[derive(Debug, Clone)]
pub struct Compiler {
    command: Vec<OsString>,
    limits: Limits,
}

#[derive(Serialize, Deserialize)]
struct Request<'a> {
    units: Cow<'a, [Unit]>,
    target: Cow<'a, Target>,
    limits: Limits,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    installation: Installation,
    kernels: Vec<KernelFootprint>,
}

impl Compiler {
    /// `command` is the program and arguments of a process that calls [`serve_footprints`].
    pub fn new(command: Vec<OsString>) -> Self {
        Self { command, limits: Limits::default() }
    }

    pub fn with_limits(self, limits: Limits) -> Self {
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
        Ok(self.ask(units, target)?.kernels)
    }

    /// The libclang that [`Self::footprints`] uses, once it has compiled a kernel.
    pub fn probe(&self) -> Result<Installation, Error> {
        let source = b"kernel void probe(global uint *out) { *out = get_global_id(0); }".to_vec();
        let reply = self.ask(&[Unit { source, ..Unit::default() }], &Target::default())?;
        match reply.kernels.iter().flat_map(|kernel| &kernel.unknowns).next() {
            Some(unknown) => Err(Error::not_run(format!("it fails on a test kernel: {unknown}"))),
            None => Ok(reply.installation),
        }
    }

    fn ask(&self, units: &[Unit], target: &Target) -> Result<Reply, Error> {
        let request =
            Request { units: units.into(), target: Cow::Borrowed(target), limits: self.limits };
        let request = rmp_serde::to_vec(&request).map_err(Error::not_run)?;
        let reply = child::exchange(&self.command, &request, self.limits.time)?;
        rmp_serde::from_slice(&reply)
            .map_err(|error| Error::not_run(format!("its reply is unreadable: {error}")))?
    }
}

/// Answers one request of a [`Compiler`]. It limits the calling process for good, so that process
/// should exit afterwards, with status 0 if this succeeded.
pub fn serve_footprints(mut input: impl Read, mut output: impl Write) -> io::Result<()> {
    let mut request = Vec::new();
    input.read_to_end(&mut request)?;
    let request: Request = rmp_serde::from_slice(&request).map_err(io::Error::other)?;
    output.write_all(&rmp_serde::to_vec(&answer(&request)).map_err(io::Error::other)?)?;
    output.flush()
}

fn answer(request: &Request) -> Result<Reply, Error> {
    let libclang = Libclang::load()?;
    let installation = libclang.installation()?;
    request.limits.impose().map_err(Error::not_run)?;
    let kernels =
        footprint::measure(libclang, &installation.headers, &request.units, &request.target)?;
    Ok(Reply { installation, kernels })
}
