//! The kernels of a run, and the programs that they come from.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::read::Trace;
use cltape_format::record::Fact;
use cltape_format::{Data, facts};
use cltape_model::residency::ProcessId;
use cltape_model::{Build, Effect, Kernel, Launch, Origin};
use cltape_source::SOURCE_LABEL;
use rustc_hash::FxHashMap;

use super::{CommandSpan, SpanBasis};
use crate::Site;
use crate::run::{MergedRun, TraceStep};

const KERNELS_KEPT: usize = 500;
/// A build that fails gets a place among twice as many.
const PROGRAMS_KEPT: usize = 100;
const LOGS_KEPT: usize = 4;
const FILES_KEPT: usize = 32;
/// These four are in bytes.
const LOG_LIMIT: usize = 16 << 10;
const FILE_LIMIT: usize = 256 << 10;
const ALL_FILES_LIMIT: usize = 2 << 20;
const OPTIONS_LIMIT: usize = 4 << 10;

#[derive(Debug, Default)]
pub(crate) struct KernelHistory {
    /// By their program's index, and their name.
    pub used: BTreeMap<(Option<usize>, Rc<str>), KernelUse>,
    /// The launches of kernels that found no room there.
    pub other_launches: u64,
    /// Builds of the same code with the same options and outcome are one program.
    pub programs: Vec<ProgramRecord>,
    /// The builds that found no room there.
    pub other_builds: u64,
    /// The program of each build, by its trace and call.
    by_build: FxHashMap<(usize, u64), usize>,
    /// The program that each thread built last, whose logs follow.
    building: FxHashMap<(ProcessId, u64), usize>,
}

#[derive(Debug, Default)]
pub(crate) struct KernelUse {
    pub launches: u64,
    /// The launch with the most work-items.
    pub largest: Option<Launch>,
    /// The launches that the device timed, and their nanoseconds.
    pub timed: u64,
    pub device_time: u64,
    /// The most that a driver reported.
    pub private_memory: Option<u64>,
    pub local_memory: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct ProgramRecord {
    pub first_built: Site,
    pub builds: u64,
    pub options: Excerpt,
    pub logs: Vec<Excerpt>,
    /// Each with its name. They are read when the run ends.
    pub files: Vec<(String, Excerpt)>,
    pub other_files: usize,
    build: Rc<Build>,
    code: Vec<u64>,
}

/// The start of a text.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Excerpt {
    pub text: String,
    /// The bytes after it.
    pub left_out: u64,
}

impl KernelHistory {
    pub fn observe(&mut self, step: &TraceStep) {
        for effect in step.effects {
            match effect {
                Effect::Built(build) => self.build(step, build),
                Effect::Submitted(command) if command.call.error().is_none() => {
                    command.launches.iter().for_each(|launch| self.launch(step.id, launch));
                }
                _ => {}
            }
        }
        let Some(fact) = step.fact() else { return };
        match fact {
            Fact::Build(facts::Build { log, .. }) if !log.trim().is_empty() => {
                let Some(&index) = self.building.get(&(step.id, step.event.thread)) else { return };
                let (logs, log) = (&mut self.programs[index].logs, Excerpt::of(log, LOG_LIMIT));
                if logs.len() < LOGS_KEPT && !logs.contains(&log) {
                    logs.push(log);
                }
            }
            Fact::Kernel(facts::Kernel { kernel, details: Some(details), .. }) => {
                let kernel = step.process.objects.kernel(*kernel);
                let Some(used) = kernel.and_then(|k| self.use_of(step.id, k)) else { return };
                for figures in &details.figures {
                    used.private_memory = used.private_memory.max(figures.private_memory);
                    used.local_memory = used.local_memory.max(figures.local_memory);
                }
            }
            _ => {}
        }
    }

    pub fn add_time(&mut self, process: ProcessId, span: &CommandSpan) {
        if span.basis == SpanBasis::Device
            && let [launch] = &span.command.launches[..]
            && let Some(used) = self.use_of(process, &launch.kernel)
        {
            used.timed += 1;
            used.device_time = used.device_time.saturating_add(span.end - span.start);
        }
    }

    pub fn read_sources(&mut self, run: &MergedRun) {
        let mut programs: Vec<_> = self.programs.iter_mut().collect();
        programs.sort_by_key(|program| program.build.call.succeeded());
        let mut room = ALL_FILES_LIMIT;
        for program in programs {
            let trace = run.trace(program.first_built.process_id());
            let mut files = files(&program.build).into_iter();
            for (name, data) in files.by_ref().take(FILES_KEPT) {
                let excerpt = Excerpt::read(trace, data, room.min(FILE_LIMIT));
                room = room.saturating_sub(excerpt.text.len());
                program.files.push((name.to_owned(), excerpt));
            }
            program.other_files = files.len();
        }
    }

    fn build(&mut self, step: &TraceStep, build: &Rc<Build>) {
        let (code, options) = (code_of(build), Excerpt::of(&build.options(), OPTIONS_LIMIT));
        let known = self.programs.iter().position(|program| {
            (&program.code, &program.options) == (&code, &options)
                && program.build.call.succeeded() == build.call.succeeded()
        });
        let (index, thread) = (known.unwrap_or(self.programs.len()), (step.id, step.event.thread));
        if known.is_none() {
            if index >= PROGRAMS_KEPT * if build.call.succeeded() { 1 } else { 2 } {
                self.other_builds += 1;
                self.building.remove(&thread);
                return;
            }
            self.programs.push(ProgramRecord {
                first_built: step.site(&build.call),
                builds: 0,
                options,
                logs: Vec::new(),
                files: Vec::new(),
                other_files: 0,
                build: Rc::clone(build),
                code,
            });
        }
        self.programs[index].builds += 1;
        self.by_build.insert((step.id.trace, build.call.number), index);
        self.building.insert(thread, index);
    }

    fn launch(&mut self, process: ProcessId, launch: &Launch) {
        let Some(used) = self.use_of(process, &launch.kernel) else {
            return self.other_launches += 1;
        };
        used.launches += 1;
        if used.largest.as_ref().is_none_or(|largest| launch.items().1 > largest.items().1) {
            used.largest = Some(launch.clone());
        }
    }

    fn use_of(&mut self, process: ProcessId, kernel: &Kernel) -> Option<&mut KernelUse> {
        let build = kernel.build.as_ref().map(|build| (process.trace, build.call.number));
        let key = (build.and_then(|b| self.by_build.get(&b).copied()), Rc::clone(&kernel.name));
        if self.used.len() < KERNELS_KEPT {
            Some(self.used.entry(key).or_default())
        } else {
            self.used.get_mut(&key)
        }
    }
}

/// The sources of a build, each followed by its headers.
fn files(build: &Build) -> Vec<(&str, &Data)> {
    let files = build.sources().0.into_iter().flat_map(|(build, source)| {
        let included = build.includes.files.iter().map(|file| (&*file.path, &file.contents));
        let handed = build.named_headers.iter().map(|(name, contents)| (&**name, contents));
        [(SOURCE_LABEL, source)].into_iter().chain(included).chain(handed)
    });
    files.collect()
}

/// What tells one build's code from another's. Code that is not source is taken to be new.
fn code_of(build: &Build) -> Vec<u64> {
    match (&build.origin, files(build)) {
        (Origin::Il(module), _) => vec![module.digest()],
        (_, files) if files.is_empty() => vec![build.call.number],
        (_, files) => files.iter().map(|(_, data)| data.digest()).collect(),
    }
}

impl ProgramRecord {
    pub fn origin(&self) -> &'static str {
        match self.build.origin {
            Origin::Source(_) => "source",
            Origin::Il(_) => "intermediate language",
            Origin::Binary(_) => "a binary",
            Origin::Linked(_) => "other programs",
            Origin::Opaque => "code that is not in the trace",
        }
    }
}

impl Excerpt {
    fn of(text: &str, limit: usize) -> Self {
        let end = (0..=limit.min(text.len())).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        Self { text: text[..end].to_owned(), left_out: (text.len() - end) as u64 }
    }

    /// It ends early where the trace is damaged.
    fn read(trace: &Trace, data: &Data, limit: usize) -> Self {
        let (mut bytes, mut block) = (Vec::new(), 0);
        while (bytes.len() as u64) < data.len().min(limit as u64)
            && let Ok(more) = trace.read_block(data, block)
        {
            bytes.extend(more);
            block += 1;
        }
        bytes.truncate(limit);
        let left_out = data.len().saturating_sub(bytes.len() as u64);
        Self { text: String::from_utf8_lossy(&bytes).into_owned(), left_out }
    }
}
