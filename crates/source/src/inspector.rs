//! What the source says of recorded kernels, with each distinct build read once.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::slice;

use cltape_format::device::DeviceInfo;
use cltape_format::includes::Includes;
use cltape_format::read::{MissingData, Trace};
use cltape_format::{CallId, Data};
use cltape_model::text::Size;
use cltape_model::{Access, Build, Command, Device, Kernel, Process, TypedParam};
use rustc_hash::FxHashMap;
use serde_bytes::ByteBuf;

use crate::portability::{self, CompileError, Demands, Language, Portability};
use crate::{Compiler, Error, KernelFootprint, STAND_IN_MARK, Target, Unit};

/// The kernels of a program, or why they could not be read.
type ProgramKernels = Result<Rc<[KernelFootprint]>, String>;

/// A kernel as its source has it, or why that could not be read.
type Footprint = Result<Rc<KernelFootprint>, Rc<str>>;

/// The trace's start, the id of the call that built the kernel, and its name. They hold in a trace
/// that is made from this one too.
type KernelKey = (u64, Option<CallId>, Rc<str>);

pub struct Inspector {
    compiler: Compiler,
    programs: RefCell<HashMap<(Vec<RecordedUnit>, Target), ProgramKernels>>,
    footprints: RefCell<FxHashMap<KernelKey, Footprint>>,
    params: RefCell<FxHashMap<KernelKey, Rc<[TypedParam]>>>,
    trials: RefCell<HashMap<RecordedUnit, Trials>>,
    /// Why libclang cannot be used at all, once that has turned out.
    broken: OnceCell<String>,
    timeouts: Cell<u32>,
    on_compiled: Box<dyn Fn()>,
}

/// What a unit has given in each language that it was compiled in.
struct Trials {
    demands: Demands,
    errors: RefCell<HashMap<Language, Result<Option<CompileError>, String>>>,
}

/// Each costs the whole limit on time, and a forged trace can hold any number of such builds.
const MAX_TIMEOUTS: u32 = 3;

/// A trace names repeated text at little cost, so a build can claim far more than the file holds.
pub(crate) const MAX_TEXT: u64 = 256 << 20;

/// A [`Unit`] whose texts are still in the trace.
#[derive(Clone, PartialEq, Eq, Hash)]
struct RecordedUnit {
    source: Data,
    options: String,
    includes: Includes<Data>,
    named_headers: Vec<(String, Data)>,
}

pub const NO_SOURCE: &str = "the trace holds no source for it, as the program came from a binary, \
                         from IL or from the driver; if the program caches binaries, record with --force-source";
const NOT_FOUND: &str = "libclang did not find it in the source that the trace holds";

impl Inspector {
    /// The compiler is started only where a source must be read.
    pub fn new(compiler: &Compiler) -> Self {
        let (programs, footprints, params, trials, broken, timeouts) = Default::default();
        let (compiler, on_compiled) = (compiler.clone(), Box::new(|| ()));
        Self { compiler, programs, footprints, params, trials, broken, timeouts, on_compiled }
    }

    /// `on_compiled` is called each time that libclang has been asked.
    pub fn with_progress(self, on_compiled: impl Fn() + 'static) -> Self {
        Self { on_compiled: Box::new(on_compiled), ..self }
    }

    /// Cheap enough to ask at every launch. The first device that it is asked for counts.
    pub fn footprint(&self, trace: &Trace, kernel: &Kernel, device: &Device) -> Footprint {
        let build = kernel.build.as_deref();
        let read = || Ok(Rc::new(self.kernel(trace, build, device, &kernel.name)?));
        self.footprints.borrow_mut().entry(key(trace, kernel)).or_insert_with(read).clone()
    }

    /// A kernel's parameters. Its source is read only where the driver has left their names or
    /// types open. They are none where neither tells.
    pub fn params(&self, trace: &Trace, kernel: &Kernel, device: &Device) -> Rc<[TypedParam]> {
        let (build, key) = (kernel.build.as_deref(), key(trace, kernel));
        if let Some(known) = self.params.borrow().get(&key) {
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
        Rc::clone(self.params.borrow_mut().entry(key).or_insert(params.into()))
    }

    /// Whether an access can write. The source has the last word, since a kernel can cast `const`
    /// away or write to a `CL_MEM_READ_ONLY` buffer, and drivers let it.
    pub fn may_write(
        &self,
        trace: &Trace,
        command: &Command,
        access: &Access,
        process: &Process,
    ) -> bool {
        let device = command.device.and_then(|id| process.device(id));
        let Some(((launch, index), device)) = command.argument_of(access).zip(device) else {
            return access.mode.writes();
        };
        if access.mode.writes() && launch.kernel.params().is_some() {
            return true;
        }
        let found = self.footprint(trace, &launch.kernel, device).ok();
        let usage = found.and_then(|found| found.usages.get(index as usize).copied());
        usage.map_or(access.mode.writes(), |usage| {
            usage.writes || (!usage.is_const && (usage.is_open || access.mode.writes()))
        })
    }

    pub fn kernels(&self, trace: &Trace, build: Option<&Build>, device: &Device) -> ProgramKernels {
        let sources = build.map(|build| build.sources().0).unwrap_or_default();
        if sources.is_empty() {
            return Err(NO_SOURCE.into());
        }
        let units = sources.into_iter().map(|(build, source)| RecordedUnit::of(build, source));
        let key = (units.collect(), Target::of(device.recorded()));
        let mut programs = self.programs.borrow_mut();
        programs
            .entry(key)
            .or_insert_with_key(|(units, target)| self.read(trace, units, target))
            .clone()
    }

    /// Whether one source of a build compiles for the first device, or why that cannot be told. The
    /// second is the one that has built it.
    pub fn portability(
        &self,
        trace: &Trace,
        (build, source): (&Build, &Data),
        devices: [&DeviceInfo; 2],
    ) -> Result<Portability, String> {
        let (recorded, loaded) = (RecordedUnit::of(build, source), OnceCell::new());
        let unit = || {
            let unit = loaded.get_or_init(|| load(trace, slice::from_ref(&recorded)));
            unit.as_ref().map(|units| &units[0]).map_err(String::clone)
        };
        let mut all = self.trials.borrow_mut();
        let trials = match all.entry(recorded.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if unit()?.source.starts_with(STAND_IN_MARK.as_bytes()) => {
                return Err("the trace is redacted, and holds a stand-in for it".into());
            }
            Entry::Vacant(new) => {
                new.insert(Trials { demands: Demands::of(unit()?), errors: RefCell::default() })
            }
        };
        portability::judge(&trials.demands, devices, |language| {
            let compile = || {
                let unit = unit()?;
                self.guarded(|compiler| compiler.first_error(unit, language))
            };
            trials.errors.borrow_mut().entry(language.clone()).or_insert_with(compile).clone()
        })
    }

    fn read(&self, trace: &Trace, units: &[RecordedUnit], target: &Target) -> ProgramKernels {
        self.broken.get().cloned().map_or(Ok(()), Err)?;
        let units = load(trace, units)?;
        self.guarded(|compiler| compiler.footprints(&units, target)).map(Rc::from)
    }

    /// Asks libclang, unless that has turned out to be useless.
    pub(crate) fn guarded<T>(
        &self,
        ask: impl FnOnce(&Compiler) -> Result<T, Error>,
    ) -> Result<T, String> {
        self.broken.get().cloned().map_or(Ok(()), Err)?;
        let answer = ask(&self.compiler);
        (self.on_compiled)();
        answer.map_err(|error| {
            if matches!(error, Error::LibclangMissing(_) | Error::HeadersMissing { .. }) {
                self.broken.set(error.to_string()).ok();
            }
            self.timeouts.update(|count| count + u32::from(matches!(error, Error::TimedOut(_))));
            if self.timeouts.get() == MAX_TIMEOUTS {
                let reason =
                    format!("libclang has run out of time on {MAX_TIMEOUTS} other programs");
                self.broken.set(reason).ok();
            }
            error.to_string()
        })
    }

    /// The kernel of this name, or why it could not be read.
    pub fn kernel(
        &self,
        trace: &Trace,
        build: Option<&Build>,
        device: &Device,
        name: &str,
    ) -> Result<KernelFootprint, String> {
        let kernels = self.kernels(trace, build, device)?;
        kernels.iter().find(|kernel| kernel.name == name).cloned().ok_or_else(|| NOT_FOUND.into())
    }
}

fn load(trace: &Trace, units: &[RecordedUnit]) -> Result<Vec<Unit>, String> {
    if units.iter().map(RecordedUnit::size).fold(0, u64::saturating_add) > MAX_TEXT {
        return Err(format!("its source is larger than {}", Size(MAX_TEXT)));
    }
    let units: Result<_, _> = units.iter().map(|unit| unit.load(trace)).collect();
    units.map_err(|_| "its source is in a part of the trace that is missing".into())
}

fn key(trace: &Trace, kernel: &Kernel) -> KernelKey {
    (trace.started(), kernel.build.as_ref().map(|build| build.call.id), Rc::clone(&kernel.name))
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
