//! What the source says of recorded kernels, with each distinct build read once.

use std::collections::HashMap;
use std::rc::Rc;

use cltape_format::includes::Includes;
use cltape_format::read::{MissingData, Trace};
use cltape_format::{CallId, Data};
use cltape_model::text::Size;
use cltape_model::{Access, Build, Command, Device, Kernel, Process, TypedParam};
use serde_bytes::ByteBuf;

use crate::{Compiler, Error, KernelFootprint, Target, Unit, Usage};

/// The kernels of a program, or why they could not be read.
type ProgramKernels = Result<Rc<[KernelFootprint]>, String>;

/// The trace's start, the id of the call that built the kernel, and its name. They hold in a trace
/// that is made from this one too.
pub type KernelKey = (u64, Option<CallId>, Rc<str>);

pub struct Inspector {
    compiler: Compiler,
    known: HashMap<(Vec<RecordedUnit>, Target), ProgramKernels>,
    params: HashMap<KernelKey, Rc<[TypedParam]>>,
    usages: HashMap<KernelKey, Vec<Usage>>,
    /// Why libclang cannot be used at all, once that has turned out.
    broken: Option<String>,
    timeouts: u32,
}

/// Each costs the whole limit on time, and a forged trace can hold any number of such builds.
const MAX_TIMEOUTS: u32 = 3;

/// A trace names repeated text at little cost, so a build can claim far more than the file holds.
const MAX_TEXT: u64 = 256 << 20;

/// A [`Unit`] whose texts are still in the trace.
#[derive(PartialEq, Eq, Hash)]
struct RecordedUnit {
    source: Data,
    options: String,
    includes: Includes<Data>,
    named_headers: Vec<(String, Data)>,
}

pub const NO_SOURCE: &str = "the trace holds no source for it, as the program came from a binary, \
                         from IL or from the driver; --force-source gets past a cache of binaries";
const NOT_FOUND: &str = "libclang did not find it in the source that the trace holds";

impl Inspector {
    pub fn new(compiler: &Compiler) -> Self {
        let (known, params, usages, broken, timeouts) = Default::default();
        Self { compiler: compiler.clone(), known, params, usages, broken, timeouts }
    }

    /// A kernel's parameters. Its source is read only where the driver has left their names or
    /// types open. They are none where neither tells.
    pub fn params(&mut self, trace: &Trace, kernel: &Kernel, device: &Device) -> Rc<[TypedParam]> {
        let build = kernel.build.as_deref();
        let key = (trace.started(), build.map(|build| build.call.id), Rc::clone(&kernel.name));
        if let Some(known) = self.params.get(&key) {
            return Rc::clone(known);
        }
        let mut params = TypedParam::of(kernel);
        if (kernel.params().is_none() || params.iter().any(TypedParam::is_unresolved))
            && let Ok(found) = self.kernel(trace, build, device, &kernel.name)
        {
            let elements = found.pointees.into_iter().zip(found.values).map(|(a, b)| a.or(b));
            let infos = kernel.params().map_or(found.params, <[_]>::to_vec).into_iter();
            params =
                infos.zip(elements).map(|(info, element)| TypedParam { info, element }).collect();
        }
        Rc::clone(self.params.entry(key).or_insert(params.into()))
    }

    /// Whether an access can write. The source has the last word, since a kernel can cast `const`
    /// away or write to a `CL_MEM_READ_ONLY` buffer, and drivers let it.
    pub fn may_write(
        &mut self,
        trace: &Trace,
        command: &Command,
        access: &Access,
        process: &Process,
    ) -> bool {
        let device = command.device.and_then(|id| process.device(id));
        let Some(((launch, index), device)) = command.argument_of(access).zip(device) else {
            return access.mode.writes();
        };
        let (kernel, build) = (&launch.kernel, launch.kernel.build.as_deref());
        if access.mode.writes() && kernel.params().is_some() {
            return true;
        }
        let key = (trace.started(), build.map(|build| build.call.id), Rc::clone(&kernel.name));
        if !self.usages.contains_key(&key) {
            let found = self.kernel(trace, build, device, &kernel.name).map(|it| it.usages);
            self.usages.insert(key.clone(), found.unwrap_or_default());
        }
        self.usages[&key].get(index as usize).map_or(access.mode.writes(), |usage| {
            usage.writes || (!usage.is_const && (usage.is_open || access.mode.writes()))
        })
    }

    pub fn kernels(
        &mut self,
        trace: &Trace,
        build: Option<&Build>,
        device: &Device,
    ) -> ProgramKernels {
        let sources = build.map(|build| build.sources().0).unwrap_or_default();
        if sources.is_empty() {
            return Err(NO_SOURCE.into());
        }
        let units = sources.into_iter().map(|(build, source)| RecordedUnit::of(build, source));
        let entry = self.known.entry((units.collect(), Target::of(device.recorded())));
        let kernels = entry.or_insert_with_key(|(units, target)| {
            self.broken.clone().map_or(Ok(()), Err)?;
            if units.iter().map(RecordedUnit::size).fold(0, u64::saturating_add) > MAX_TEXT {
                return Err(format!("its source is larger than {}", Size(MAX_TEXT)));
            }
            let units: Result<Vec<_>, _> = units.iter().map(|unit| unit.load(trace)).collect();
            let units =
                units.map_err(|_| "its source is in a part of the trace that is missing")?;
            self.compiler.footprints(&units, target).map(Rc::from).map_err(|error| {
                if matches!(error, Error::LibclangMissing(_) | Error::HeadersMissing { .. }) {
                    self.broken = Some(error.to_string());
                }
                self.timeouts += u32::from(matches!(error, Error::TimedOut(_)));
                if self.timeouts == MAX_TIMEOUTS {
                    let reason =
                        format!("libclang has run out of time on {MAX_TIMEOUTS} other programs");
                    self.broken = Some(reason);
                }
                error.to_string()
            })
        });
        kernels.clone()
    }

    /// The kernel of this name, or why it could not be read.
    pub fn kernel(
        &mut self,
        trace: &Trace,
        build: Option<&Build>,
        device: &Device,
        name: &str,
    ) -> Result<KernelFootprint, String> {
        let kernels = self.kernels(trace, build, device)?;
        kernels.iter().find(|kernel| kernel.name == name).cloned().ok_or_else(|| NOT_FOUND.into())
    }
}

impl RecordedUnit {
    fn of(build: &Build, source: &Data) -> Self {
        Self {
            source: source.clone(),
            options: build.options().into_owned(),
            includes: build.includes.clone(),
            named_headers: build.named_headers.clone(),
        }
    }

    fn size(&self) -> u64 {
        let files = self.includes.files.iter().map(|file| &file.contents);
        let texts = files.chain(self.named_headers.iter().map(|(_, text)| text));
        texts.map(Data::len).fold(self.source.len(), u64::saturating_add)
    }

    fn load(&self, trace: &Trace) -> Result<Unit, MissingData> {
        if self.size() > MAX_TEXT {
            return Err(MissingData);
        }
        let headers = self.named_headers.iter();
        let headers = headers.map(|(name, text)| Ok((name.clone(), trace.read_code(text)?)));
        Ok(Unit {
            source: trace.read_code(&self.source)?,
            options: self.options.clone(),
            includes: self.includes.try_map(|text| trace.read_code(text).map(ByteBuf::from))?,
            named_headers: headers.collect::<Result<_, _>>()?,
        })
    }
}

impl Unit {
    /// A recorded build of `source`.
    pub fn recorded(trace: &Trace, build: &Build, source: &Data) -> Result<Self, MissingData> {
        RecordedUnit::of(build, source).load(trace)
    }
}
