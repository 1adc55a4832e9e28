//! Which stand-in kernels each program gets. A first pass over the trace finds that out, since a
//! program's source comes before all that shows what its kernels take.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::facts::KernelParam;
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, ObjectId};
use cltape_model::driver::Driver;
use cltape_model::{Build, Device, Effect, Kernel, Model, Origin, Process};
use cltape_source::{Compiler, Inspector};
use itertools::Itertools;

use crate::Redaction;
use crate::signature::{KernelEvidence, KernelSignature};
use crate::stand_in;

/// The options that say what kind of thing is built, and nothing about the program.
const KEPT_OPTIONS: [&str; 7] = [
    "-create-library",
    "-enable-link-options",
    "-cl-kernel-arg-info",
    "-cl-std=CL1.2",
    "-cl-std=CL2.0",
    "-cl-std=CL3.0",
    "-cl-std=CL3.1",
];

/// An object, with its process.
type ObjectKey = (u32, ObjectId);
/// A kernel, by the number of the call that compiled it and its name.
type CompiledKernel = (u64, String);

#[derive(Default)]
pub struct StandIns {
    /// The calls that built each program from its own code.
    builds: HashMap<ObjectKey, Vec<u64>>,
    /// Each build's place among its program's, where there are several.
    variants: HashMap<u64, usize>,
    signatures: BTreeMap<CompiledKernel, KernelSignature>,
    /// The kernel objects whose facts hold their parameters.
    described: HashMap<ObjectKey, CompiledKernel>,
    aliases: HashMap<String, String>,
}

#[derive(Default)]
struct ProgramSurvey {
    programs: StandIns,
    evidence: BTreeMap<CompiledKernel, KernelEvidence>,
    failed_builds: Vec<(Rc<Build>, Rc<Device>)>,
}

impl StandIns {
    pub fn survey(trace: &Trace, compiler: &Compiler, summary: &mut Redaction) -> Self {
        let (mut survey, mut model, mut effects) =
            (ProgramSurvey::default(), Model::bounded(), Vec::new());
        for event in trace.events() {
            let process = model.apply(&event, &mut effects);
            survey.follow(&event, process, &effects);
        }
        survey.conclude(trace, compiler, summary)
    }

    pub fn alias(&mut self, name: &str) -> String {
        let next = self.aliases.len() + 1;
        self.aliases.entry(name.to_owned()).or_insert_with(|| format!("kernel_{next}")).clone()
    }

    pub fn source(&self, process: u32, program: Option<ObjectId>) -> String {
        let builds = program.and_then(|id| self.builds.get(&(process, id)));
        let variants = builds.into_iter().flatten().map(|&build| {
            let kernels = self.signatures.range((build, String::new())..);
            kernels.take_while(|((of, _), _)| *of == build).map(|(_, kernel)| kernel).collect()
        });
        stand_in::source(&variants.collect::<Vec<_>>())
    }

    pub fn params(&self, process: u32, kernel: ObjectId) -> Option<Vec<KernelParam>> {
        Some(self.signatures.get(self.described.get(&(process, kernel))?)?.params())
    }

    /// What takes the place of an argument that is text.
    pub fn text(&mut self, call: &Call, arg: Arg, text: &str) -> String {
        if arg != Arg::options {
            return text.split(';').map(|name| self.alias(name.trim())).join(";");
        }
        let limits = || Driver::all().iter().flat_map(|driver| &driver.address_limits);
        let is_kept = |word: &&str| {
            KEPT_OPTIONS.contains(word)
                || limits().any(|limit| limit.option.as_deref() == Some(word))
        };
        let kept = text.split_whitespace().filter(is_kept).map(String::from);
        let variant = self.variants.get(&call.number).map(|&index| stand_in::option_for(index));
        kept.chain(variant).join(" ")
    }
}

impl ProgramSurvey {
    fn follow(&mut self, event: &Event, process: &Process, effects: &[Effect]) -> Option<()> {
        let objects = &process.objects;
        match (&event.kind, effects) {
            (_, [Effect::Built(build), ..]) => {
                if build.call.action() != Action::Link {
                    let program = (event.process, build.call.args().subject()?);
                    self.programs.builds.entry(program).or_default().push(build.call.number);
                }
                if !build.call.succeeded() {
                    let device = process.device(*build.devices.first()?)?;
                    self.failed_builds.push((Rc::clone(build), Rc::clone(device)));
                }
            }
            (EventKind::Fact(fact), _) => {
                let Fact::Kernel(facts) = &**fact else { return None };
                let kernel = objects.kernel(facts.kernel)?;
                let (key, build) = (key_of(kernel)?, kernel.build.as_ref()?);
                let device = process.device(*build.devices.first()?)?;
                if facts.details.is_some() {
                    self.programs.described.insert((event.process, facts.kernel), key.clone());
                }
                let evidence = || KernelEvidence::new(build, device, kernel.details.clone());
                self.evidence.entry(key).or_insert_with(evidence);
            }
            (EventKind::Enter(call), _) if call.action() == Action::SetArg && call.succeeded() => {
                let (kernel, index) =
                    (objects.kernel(call.args().subject()?)?, call.args().int(Arg::arg_index));
                let evidence = self.evidence.get_mut(&key_of(kernel)?)?;
                evidence.observe(index, kernel.arguments.get(&index)?, objects);
            }
            _ => {}
        }
        Some(())
    }

    fn conclude(mut self, trace: &Trace, compiler: &Compiler, summary: &mut Redaction) -> StandIns {
        let inspector = Inspector::new(compiler);
        // A build that failed has made no kernel, and may have failed of one.
        for (build, device) in &self.failed_builds {
            let found = inspector.kernels(trace, Some(build), device).unwrap_or_default();
            for kernel in found.iter() {
                let key = (home_of(build).call.number, kernel.name.clone());
                self.evidence.entry(key).or_insert(KernelEvidence::new(build, device, None));
            }
        }
        let mut programs = self.programs;
        for (key, evidence) in self.evidence {
            let found = inspector.kernel(trace, Some(&evidence.build), &evidence.device, &key.1);
            let is_new = !programs.aliases.contains_key(&key.1);
            let signature = evidence.signature(programs.alias(&key.1), found.as_ref().ok());
            if is_new {
                summary.kernels.push((key.1.clone(), signature.name.clone()));
                if let (None, Err(reason)) = (signature.private_bytes, found) {
                    summary.unsized_kernels.push((key.1.clone(), reason));
                }
            }
            programs.signatures.insert(key, signature);
        }
        for builds in programs.builds.values().filter(|builds| builds.len() > 1) {
            programs.variants.extend(builds.iter().copied().zip(0..));
        }
        programs
    }
}

fn key_of(kernel: &Kernel) -> Option<CompiledKernel> {
    Some((home_of(kernel.build.as_ref()?).call.number, kernel.name.to_string()))
}

/// The kernels of a linked program all go into its first input.
fn home_of(mut build: &Build) -> &Build {
    while let Origin::Linked(inputs) = &build.origin
        && let Some(first) = inputs.first()
    {
        build = first;
    }
    build
}
