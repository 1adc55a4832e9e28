//! Programs, built from the trace alone.

use cltape_format::api::{Action, Arg, Function, ObjectType, is_compiler_error};
use cltape_format::{Call, Data, ObjectId, Value};
use cltape_model::{Build, DeviceId, Model, Origin};
use cltape_source::options::{self, Kind, Vetted};
use cltape_source::{Relocated, Unit, check_header_names};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::invocation::objects;
use crate::references::References;
use crate::{Common, Condition, Invocation, Operand, Refusal, Result, Scope, Step};

/// Links can share their inputs, so a forged trace could make building one again endless.
const MAX_STEPS: usize = 4000;

/// Stands in for the options of a build that had failed of them, so that it fails again.
const NO_OPTION: &str = " -no-such-option";

const BAD_OPTIONS: [i32; 3] =
    [cl::CL_INVALID_BUILD_OPTIONS, cl::CL_INVALID_COMPILER_OPTIONS, cl::CL_INVALID_LINKER_OPTIONS];

#[derive(Debug, Default)]
pub struct BuildOptions {
    /// The recorded ones that leave files alone. Some may be for the recorded driver only.
    pub text: String,
    /// The files that the source includes, whose folder must be added with `-I`.
    pub headers: Option<Relocated>,
    /// Whether the source names a macro that `-cl-std` sets.
    pub asks_for_standard: bool,
    /// Why a failure of the build would not be the device's fault.
    pub excuse: Option<String>,
}

impl BuildOptions {
    pub fn excuse_for(lost_option: &str) -> String {
        format!("the build failed without its option {lost_option}")
    }
}

#[derive(Default)]
pub struct Programs {
    /// What each program from source was created with.
    sources: FxHashMap<ObjectId, Data>,
    /// The programs from binaries that can be built from their source instead.
    with_fallback: FxHashSet<ObjectId>,
}

impl Programs {
    pub fn forget(&mut self, program: ObjectId) {
        self.sources.remove(&program);
        self.with_fallback.remove(&program);
    }

    /// Gives a creation its source, or the lengths of its binaries.
    pub fn create(&mut self, call: &Call, it: &mut Invocation, common: &Common<'_>) -> Result {
        let (args, binaries) = (call.args(), it.args().get(Arg::binaries).list());
        let lengths: Vec<_> = binaries.iter().map(|it| it.data().map_or(0, Data::len)).collect();
        let lengths = if lengths.is_empty() { Value::Null } else { lengths.into_iter().collect() };
        it.set(Arg::lengths, lengths);
        // Some drivers follow a null array of strings, and all refuse a count of zero.
        it.set(Arg::count, Value::Int(0));
        let recorded = args.get(Arg::strings).data().filter(|_| args.int(Arg::count) > 0);
        let Some(recorded) = recorded else { return Ok(()) };
        let first = common.first_builds.and_then(|builds| builds.get(&call.number));
        let needed = first.map(|build| recipe(&build.call, Some(build), common, &mut Vec::new()));
        let source = match needed.transpose()? {
            Some((Some(source), _)) => source,
            _ => read(recorded, common)?,
        };
        self.sources.extend(call.result().object().map(|id| (id, Data::of(&source))));
        it.set(Arg::count, Value::Int(1));
        it.operands.push((Arg::strings, Operand::Source(source)));
        Ok(())
    }

    /// Gives a creation from binaries its fallback, where any process has fetched them.
    pub fn add_fallback(
        &mut self,
        (program, it): (ObjectId, &mut Invocation),
        model: &Model,
        references: &mut References,
        common: &Common<'_>,
    ) {
        const ADAPTED: &str =
            "a program from a binary was built from the source that the binary came from";
        let mut binaries = it.args().get(Arg::binaries).list().iter().filter_map(Value::data);
        let build = binaries.find_map(|binary| {
            let known = |model: &Model| model.binaries().build_of(binary).cloned();
            known(model).or_else(|| known(common.whole_run())).filter(|build| build.sources().1)
        });
        let Some((build, context)) = build.zip(it.args().object(Arg::context)) else { return };
        let steps = vec![Step::Adapted(ADAPTED.to_owned())];
        let mut rebuild = Rebuild { context, device: it.device, references, common, steps };
        it.fallback = match rebuild.add(&build, program) {
            Ok(()) => rebuild.steps,
            Err(why) => vec![Step::Refuse(Refusal::of(it.function, why))],
        };
        self.with_fallback.insert(program);
    }

    /// Completes a build, a compilation or a link. It has no callback, so it ends in the call.
    pub fn build(
        &mut self,
        call: &Call,
        build: Option<&Build>,
        it: &mut Invocation,
        scope: &mut Scope<'_>,
    ) -> Result {
        it.set(Arg::callback, Value::Null);
        let (source, options) = recipe(call, build, scope.common, scope.steps)?;
        it.operands.push((Arg::options, Operand::Options(options)));
        let Some(program) = it.args().object(Arg::program) else { return Ok(()) };
        if self.with_fallback.contains(&program) {
            it.condition = Condition::FromBinary(program);
        }
        // Other options can make a source include other files. A program with the new text then
        // takes the place of the old one, with as many references.
        if let Some(source) = source
            && call.error().is_none_or(is_compiler_error)
            && let Some(context) = scope.process.objects.context_of(program)
            && self.sources.insert(program, Data::of(&source)) != Some(Data::of(&source))
        {
            let count = scope.references.count(program, scope.process);
            let on_program = |function| Invocation::on(function, program);
            (0..count).for_each(|_| scope.call(on_program(Function::clReleaseProgram)));
            scope.call(Invocation { device: it.device, ..from_source(program, context, source) });
            (1..count).for_each(|_| scope.call(on_program(Function::clRetainProgram)));
        }
        Ok(())
    }
}

fn read(code: &Data, common: &Common<'_>) -> Result<Vec<u8>> {
    common.trace.read_code(code).map_err(|missing| missing.to_string())
}

fn from_source(program: ObjectId, context: ObjectId, source: Vec<u8>) -> Invocation {
    let mut creation = Invocation::on(Function::clCreateProgramWithSource, context);
    creation.set(Arg::count, Value::Int(1));
    creation.with(Arg::strings, Operand::Source(source)).making(program, ObjectType::Program)
}

/// The source that a build needs, if it is from source, and its options.
fn recipe(
    call: &Call,
    build: Option<&Build>,
    common: &Common<'_>,
    steps: &mut Vec<Step>,
) -> Result<(Option<Vec<u8>>, BuildOptions)> {
    check_header_names(call)?;
    let recorded = call.args().get(Arg::options).text();
    let recorded = common.privacy.map_or(recorded.to_string(), |privacy| privacy.hide(&recorded));
    let vetted = Vetted::new(&recorded);
    let mut options =
        BuildOptions { text: options::join(vetted.kept.clone()), ..Default::default() };
    steps.extend(vetted.left_out.iter().map(|option| match option.kind {
        // The files are bundled, and the source names them directly.
        Kind::IncludePath(_) | Kind::ForcedInclude(_) => Step::Adapted(option.why_left_out()),
        _ => Step::LeftOut(option.why_left_out()),
    }));
    let is_trimmed = !vetted.left_out.is_empty() || vetted.changes_source();
    match (call.error(), vetted.left_out.iter().find(|option| option.can_change_results())) {
        (Some(error), _) if is_trimmed && BAD_OPTIONS.contains(&error) => options.text += NO_OPTION,
        (None, Some(lost)) => {
            steps.push(Step::Depart(options::why_incomplete(lost.text)));
            options.excuse = Some(BuildOptions::excuse_for(lost.text));
        }
        _ => {}
    }
    let Some((build, Origin::Source(source))) = build.map(|build| (build, &build.origin)) else {
        return Ok((None, options));
    };
    let unit = Unit::recorded(common.trace, build, source).map_err(|error| error.to_string())?;
    for gap in unit.gaps().iter().rev() {
        steps.push(Step::Note(format!("headers may be missing: {gap}")));
        options.excuse = Some(format!("the build failed, and headers may be missing: {gap}"));
    }
    let mut relocated = unit.relocate().map_err(|error| error.to_string())?;
    let source = vetted.source(std::mem::take(&mut relocated.source));
    options.asks_for_standard = unit.asks_for_standard();
    options.headers = (!unit.includes.directives.is_empty()).then_some(relocated);
    Ok((Some(source), options))
}

/// The steps that do a recorded build again, with all that it was made of.
struct Rebuild<'r> {
    context: ObjectId,
    device: Option<DeviceId>,
    references: &'r mut References,
    common: &'r Common<'r>,
    steps: Vec<Step>,
}

impl Rebuild<'_> {
    fn add(&mut self, build: &Build, program: ObjectId) -> Result {
        if self.steps.len() > MAX_STEPS {
            return Err("its binary is linked from too many parts".into());
        }
        let (source, options) = recipe(&build.call, Some(build), self.common, &mut self.steps)?;
        let mut parts = Vec::new();
        let last = match (&build.origin, source) {
            (Origin::Binary(Some(earlier)), _) => return self.add(earlier, program),
            (Origin::Linked(inputs), _) => {
                parts.extend(inputs.iter().map(|_| self.references.new_id()));
                inputs.iter().zip(&parts).try_for_each(|(input, &part)| self.add(input, part))?;
                let inputs = objects(parts.iter().copied());
                let given = [(Arg::context, Value::Object(self.context)), (Arg::programs, inputs)];
                Invocation::new(Function::clLinkProgram, given).making(program, ObjectType::Program)
            }
            (_, Some(source)) => {
                self.call(from_source(program, self.context, source));
                let named =
                    build.named_headers.iter().filter(|_| build.call.action() != Action::Build);
                let mut names = Vec::new();
                for (name, text) in named {
                    let header = self.references.new_id();
                    self.call(from_source(header, self.context, read(text, self.common)?));
                    parts.push(header);
                    names.push(Value::bytes(name.as_bytes()));
                }
                let names = if names.is_empty() { Value::Null } else { Value::List(names) };
                let (program, headers) = (Value::Object(program), objects(parts.iter().copied()));
                let given =
                    [(Arg::program, program), (Arg::headers, headers), (Arg::header_names, names)];
                Invocation::new(build.call.function, given)
            }
            _ => return Err("its binary's source is not in the trace".into()),
        };
        self.call(last.with(Arg::options, Operand::Options(options)));
        for part in parts {
            self.call(Invocation::on(Function::clReleaseProgram, part));
            self.steps.push(Step::Forget(part));
        }
        Ok(())
    }

    fn call(&mut self, invocation: Invocation) {
        self.steps.push(Step::Call(Box::new(Invocation { device: self.device, ..invocation })));
    }
}
