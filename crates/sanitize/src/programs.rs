//! The programs of a trace, and how each is checked.
//!
//! Programs that are linked, or are one object with several builds, must be rewritten together or
//! not at all. They form a family, which is named by the number of one of its calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use cltape_edit::{NewCode, NewSource};
use cltape_format::api::{Action, Arg};
use cltape_format::read::Trace;
use cltape_format::{ObjectId, Value};
use cltape_model::{Build, Kernel, Launch, Origin, Process};
use cltape_source::options::{self, Kind};
use cltape_source::syntax::{Function, Syntax};
use cltape_source::{Compiler, DeviceMacros, DeviceProgram, LocalSizes, NO_SOURCE, Target, Unit};

use crate::catalog::Catalog;
use crate::checks::Checks;
use crate::rewrite::{KernelLayout, Rewritten, Usage, rewrite};

/// From the most thorough down.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    #[default]
    Rewriting,
    GuardsAndTrials,
    Guards,
    Nothing,
}

#[derive(Default)]
pub struct Family {
    pub method: Method,
    /// Why it is not rewritten.
    pub reason: String,
    /// Whether any of its launches is to be checked.
    is_wanted: bool,
    /// The kernels that are launched, each with its local size if that never changes.
    kernels: HashMap<String, Option<Vec<u64>>>,
    /// The kernels whose local size is left to the driver.
    regrouped: BTreeSet<String>,
}

/// A distinct text with its options.
pub struct Source {
    pub unit: Unit,
    target: Target,
    is_linked: bool,
    /// The numbers of the calls that create and build a program of it.
    uses: Vec<[u64; 2]>,
    /// The process, the context and the device of its first build.
    pub place: (u32, [ObjectId; 2]),
    /// What its device has said of the names that it tests.
    macros: DeviceMacros,
    syntax: Option<Rc<Syntax>>,
    rewritten: Option<Rewritten>,
}

#[derive(Default)]
pub struct Programs {
    sources: Vec<Source>,
    /// Each source's index, by itself and by the calls that build it.
    indices: HashMap<(Unit, bool), usize>,
    built_by: HashMap<u64, usize>,
    /// For a creation or a build, another call of its family, or none for the one that names it.
    kin: HashMap<u64, u64>,
    families: BTreeMap<u64, Family>,
}

impl Programs {
    /// The name of the family that a creation or a build belongs to.
    pub fn family_of(&self, mut call: u64) -> u64 {
        while let Some(&other) = self.kin.get(&call) {
            call = other;
        }
        call
    }

    pub fn family(&self, call: u64) -> Option<&Family> {
        self.families.get(&self.family_of(call))
    }

    fn family_mut(&mut self, call: u64) -> &mut Family {
        self.families.entry(self.family_of(call)).or_default()
    }

    fn join(&mut self, a: u64, b: u64) {
        let [a, b] = [a, b].map(|call| self.family_of(call));
        if a != b {
            let later = self.families.remove(&a.max(b)).unwrap_or_default();
            self.kin.insert(a.max(b), a.min(b));
            self.lower(a, later.method, later.reason);
            let family = self.family_mut(a);
            family.is_wanted |= later.is_wanted;
            family.kernels.extend(later.kernels.into_keys().map(|name| (name, None)));
        }
    }

    /// The first reason stays.
    pub fn lower(&mut self, call: u64, method: Method, reason: impl Into<String>) {
        let family = self.family_mut(call);
        if family.method == Method::Rewriting {
            family.reason = reason.into();
        }
        family.method = family.method.max(method);
    }

    /// For a family that cannot be rewritten.
    fn guard(&mut self, call: u64, reason: impl Into<String>) {
        self.lower(call, Method::GuardsAndTrials, reason);
    }

    pub fn add_build(
        &mut self,
        trace: &Trace,
        build: &Build,
        (number, process): (u32, &Process),
        devices: &[ObjectId],
    ) {
        let (call, args, objects) = (build.call.number, build.call.args(), &process.objects);
        let Some(program) =
            build.call.result().object().or(args.subject()).and_then(|id| objects.get(id))
        else {
            return;
        };
        self.join(call, program.created_by());
        let is_binary =
            |id| objects.program(id).is_some_and(|it| matches!(it.origin, Origin::Binary(_)));
        let (sources, _) = build.sources();
        let (origin, text) = match (&build.origin, &sources[..]) {
            (Origin::Linked(inputs), _) if !args.get(Arg::programs).objects().any(is_binary) => {
                return inputs.iter().for_each(|input| self.join(call, input.call.number));
            }
            (Origin::Source(_), &[only]) => only,
            (Origin::Binary(_), &[only]) if build.sole_source().is_some() => only,
            (_, []) => return self.guard(call, NO_SOURCE),
            _ => return self.guard(call, "it comes from binaries that are linked"),
        };
        let device = args.get(Arg::devices).objects().next().or(devices.first().copied());
        let (Ok(unit), Some(context), Some(device)) =
            (Unit::recorded(trace, origin, text), program.context, device)
        else {
            return self.guard(call, "its source is in a part of the trace that is missing");
        };
        let is_linked = origin.call.action() == Action::Compile;
        let index = *self.indices.entry((unit.clone(), is_linked)).or_insert(self.sources.len());
        if index == self.sources.len() {
            let target =
                objects.device(device).and_then(|id| process.device(id)).map(|it| Target::of(it));
            let (target, place) = (target.unwrap_or_default(), (number, [context, device]));
            self.sources.push(Source {
                unit,
                target,
                is_linked,
                uses: Vec::new(),
                place,
                macros: DeviceMacros::new(),
                syntax: None,
                rewritten: None,
            });
        }
        self.sources[index].uses.push([program.created_by(), call]);
        self.built_by.insert(call, index);
        self.join(call, self.sources[index].build());
    }

    pub fn add_launch(&mut self, launch: &Launch, is_wanted: bool) {
        let Some(build) = &launch.kernel.build else { return };
        let (family, size) = (self.family_mut(build.call.number), launch.local_size());
        family.is_wanted |= is_wanted;
        let known = family.kernels.entry(launch.kernel.name.to_string()).or_insert(size.clone());
        known.take_if(|known| Some(&*known) != size.as_ref());
    }

    /// Leaves the local size to the driver in each kernel of a family that cannot depend on it. The
    /// checks ask for local ids, so replay cannot see that. Returns whether that changes anything.
    pub fn regroup(&mut self, family: u64, compiler: &Compiler) -> bool {
        let (mut program, mut target) = (DeviceProgram::default(), Target::default());
        for (_, source) in self.wanted().filter(|(_, it)| self.family_of(it.build()) == family) {
            program.units.push(source.unit.clone());
            program.macros.push(source.macros.clone());
            target.clone_from(&source.target);
        }
        let (local_sizes, family) = (LocalSizes::new(compiler), self.family_mut(family));
        let before = family.regrouped.len();
        for (name, size) in &mut family.kernels {
            if local_sizes.may_change(name, &program, &target).is_ok() {
                *size = None;
                family.regrouped.insert(name.clone());
            }
        }
        family.regrouped.len() > before
    }

    /// A launch without its local size, if that is left to the driver.
    pub fn regrouped(&self, launch: &Launch) -> Option<Launch> {
        let family = self.family(launch.kernel.build.as_ref()?.call.number)?;
        family.regrouped.contains(&*launch.kernel.name).then(|| {
            let mut launch = launch.clone();
            Rc::make_mut(&mut launch.call).set(Arg::local_work_size, Value::Null);
            launch
        })
    }

    /// The sources that are to be rewritten, each with its index.
    pub fn wanted(&self) -> impl Iterator<Item = (usize, &Source)> {
        self.sources.iter().enumerate().filter(|(_, source)| self.is_replaced(source.build()))
    }

    /// `macros` has the device's answers by the sources' indices, and `None` where it gave none.
    pub fn read(&mut self, compiler: &Compiler, macros: HashMap<usize, Option<DeviceMacros>>) {
        const UNANSWERED: &str = "the device did not run the kernel that asks for its macros";
        for (index, answer) in macros {
            match answer {
                Some(macros) => self.sources[index].macros = macros,
                None => self.guard(self.sources[index].build(), UNANSWERED),
            }
        }
        // By family, the functions that are needed. A linked source can need those of another.
        let kernels =
            self.families.iter().map(|(&name, it)| (name, it.kernels.keys().cloned().collect()));
        let mut needed: HashMap<_, BTreeSet<_>> = kernels.collect();
        loop {
            let unread = self.wanted().filter_map(|(index, source)| {
                let names = needed.get(&self.family_of(source.build()))?;
                let is_unread = |it: &Function| {
                    it.body_span.is_some() && it.body.is_none() && names.contains(&it.name)
                };
                let is_due = source
                    .syntax
                    .as_ref()
                    .is_none_or(|syntax| syntax.functions.iter().any(is_unread));
                is_due.then_some((index, (&source.unit, &source.target), &source.macros, names))
            });
            let answers = in_parallel(&Vec::from_iter(unread), |&(index, unit, macros, names)| {
                (index, compiler.syntax(unit, macros, names.iter().cloned().collect()))
            });
            if answers.is_empty() {
                return;
            }
            for (index, answer) in answers {
                let family = self.family_of(self.sources[index].build());
                match answer {
                    Ok(syntax) => {
                        needed
                            .entry(family)
                            .or_default()
                            .extend(syntax.undefined_callees().map(String::from));
                        self.sources[index].syntax = Some(Rc::new(syntax));
                    }
                    Err(error) => self.guard(family, error.to_string()),
                }
            }
        }
    }

    /// Returns the edit that puts the rewritten sources into the trace.
    pub fn rewrite(&mut self, checks: Checks, catalog: &mut Catalog) -> NewCode {
        let (mut code, mut texts) = (NewCode::default(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for index in 0..self.sources.len() {
            let source = &self.sources[index];
            let inputs = source
                .syntax
                .as_ref()
                .zip(self.family(source.build()))
                .filter(|_| self.is_replaced(source.build()));
            let is_kin =
                |other: &&Source| self.family_of(other.build()) == self.family_of(source.build());
            let is_linked = source.is_linked && self.sources.iter().filter(is_kin).count() > 1;
            self.sources[index].rewritten = inputs.map(|(syntax, family)| {
                rewrite(syntax, &Usage { is_linked, local_sizes: &family.kernels, checks }, catalog)
            });
        }
        for (index, source) in self.sources.iter().enumerate() {
            let Some(rewritten) = &source.rewritten else { continue };
            // One program can be built several times, so its new text has a branch for each source.
            let options = format!("{} -DCLTAPE_SOURCE={index}", source.compiler_options());
            // The checks are OpenCL C 1.2.
            let options = options
                .replace("-cl-std=CL1.0", "-cl-std=CL1.2")
                .replace("-cl-std=CL1.1", "-cl-std=CL1.2");
            for &[creation, build] in &source.uses {
                code.replace_options(build, options.clone());
                texts.entry(creation).or_default().insert(index, &rewritten.source);
            }
        }
        for (creation, branches) in texts {
            let branches = branches
                .iter()
                .map(|(index, text)| format!("#if CLTAPE_SOURCE == {index}\n{text}\n#endif\n"));
            code.replace_source(
                creation,
                NewSource { text: branches.collect::<String>().into(), ..NewSource::default() },
            );
        }
        code
    }

    /// `None` for a kernel that is not rewritten.
    pub fn layout(&self, kernel: &Kernel) -> Option<KernelLayout> {
        let build = kernel.build.as_ref()?;
        let own = self.built_by.get(&build.call.number).map(|&index| vec![index]);
        let linked = || {
            build
                .sources()
                .0
                .iter()
                .filter_map(|(it, _)| self.built_by.get(&it.call.number).copied())
                .collect()
        };
        let parts: Vec<_> = own
            .unwrap_or_else(linked)
            .iter()
            .filter_map(|&index| self.sources[index].rewritten.as_ref())
            .collect();
        let mut layout = parts.iter().find_map(|part| part.kernels.get(&*kernel.name))?.clone();
        if parts.len() > 1 {
            parts.iter().for_each(|part| layout.traits.add(&part.traits));
        }
        Some(layout)
    }

    /// Whether a program's text is replaced, by a call that creates or builds it.
    pub fn is_replaced(&self, call: u64) -> bool {
        self.family(call).is_some_and(|it| it.is_wanted && it.method == Method::Rewriting)
    }
}

impl Source {
    /// The number of the first call that builds it.
    fn build(&self) -> u64 {
        self.uses[0][1]
    }

    /// The options that still mean something for its preprocessed text. The checks cause warnings.
    pub fn compiler_options(&self) -> String {
        let mut kept = options::split(&self.unit.options);
        kept.retain(|option| {
            let is_used_up = matches!(
                option.kind,
                Kind::Define(_) | Kind::Undefine(_) | Kind::IncludePath(_) | Kind::ForcedInclude(_)
            );
            !is_used_up && !option.text.starts_with("-W")
        });
        options::join(kept) + " -w"
    }
}

/// Each source takes a child process of its own.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(threads).max(1));
        let workers: Vec<_> =
            parts.map(|part| scope.spawn(|| part.iter().map(&work).collect::<Vec<_>>())).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("the work does not panic"))
            .collect()
    })
}
