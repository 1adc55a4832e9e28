//! Programs, built from the files of the folder alone.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function};
use cltape_format::{Call, Data, ObjectId, Value};
use cltape_model::{Build, Origin};
use cltape_source::Unit;
use cltape_source::options::{self, Kind, Vetted};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::Request;
use super::handles::list_of;
use super::{Translator, refusal};
use crate::Result;
use crate::code::{Code, code, identifier, string};
use crate::loops::Topic;
use crate::runtime::Module;
use crate::variables::Variable;

/// Links can share their inputs, so a forged trace could make building one again endless.
const MAX_PARTS: usize = 1000;

#[derive(Default)]
pub struct Programs {
    /// What each program from source was created with.
    sources: FxHashMap<ObjectId, Data>,
    /// The programs from binaries that are built from their source on another device, or after an
    /// edit.
    with_fallback: FxHashSet<ObjectId>,
    has_departed: bool,
}

/// A build's source and options, as the folder has them.
struct Recipe {
    source: Option<Vec<u8>>,
    options: Code,
}

impl Translator<'_, '_, '_> {
    pub(super) fn forget_program(&mut self, id: ObjectId) {
        self.own.programs.sources.remove(&id);
        self.own.programs.with_fallback.remove(&id);
    }

    pub(super) fn create_program(&mut self, call: &Call) -> Result {
        let (args, mut request) = (call.args(), Request::new(call, Topic::Program));
        let (trace, survey) = (self.common.trace, self.common.survey);
        let stem = survey.program_names.get(&call.number).map_or("program", Rc::as_ref);
        if let Value::List(binaries) = args.get(Arg::binaries) {
            return self.create_from_binaries(request, binaries, stem);
        }
        if let Some(il) = args.get(Arg::il).data().filter(|il| il.len() >= args.int(Arg::length)) {
            let path = self.opaque_file(stem, "spv", &trace.read_code(il)?)?;
            request.give(Arg::il, code!("load(\"$\")", path));
        }
        if let Some(recorded) = args.get(Arg::strings).data().filter(|_| args.int(Arg::count) > 0) {
            let for_build = survey.first_builds.get(&call.number);
            let relocated =
                for_build.map(|build| self.recipe(&build.call, Some(build))).transpose()?;
            let source = relocated.and_then(|recipe| recipe.source);
            let source = source.map_or_else(|| trace.read_code(recorded), Ok)?;
            self.own
                .programs
                .sources
                .extend(call.result().object().map(|id| (id, Data::of(&source))));
            request.give(Arg::count, self.source_arguments(stem, &source)?);
            request.given.extend([Arg::strings, Arg::lengths].map(|arg| (arg, Code::default())));
        } else if call.function == Function::clCreateProgramWithSource {
            // Some drivers follow a null array, and all refuse a count of zero.
            request.give(Arg::count, code!("0"));
        }
        self.merge_devices(&mut request);
        self.issue(request)
    }

    /// The count, strings and lengths. The file may be edited, so no length is written down.
    fn source_arguments(&mut self, stem: &str, source: &[u8]) -> Result<Code> {
        let text = &source[..source.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        let path = self.common.files.source(stem, text)?;
        let lengths = match text.contains(&0) {
            true => code!("(size_t[]){size_of_file(\"$\")}", path),
            false => code!("NULL"),
        };
        Ok(code!("1, (const char *[]){load(\"$\")}, $", path, lengths))
    }

    /// The path of a binary or of IL, from which nothing can be cut.
    fn opaque_file(&mut self, stem: &str, extension: &str, bytes: &[u8]) -> Result<String> {
        let path = self.common.files.code(stem, extension, bytes)?;
        if self.common.files.privacy.finds_home(&String::from_utf8_lossy(bytes)) {
            self.note(format!("{path} holds the path of a home folder, which cannot be left out"));
        }
        Ok(path)
    }

    fn creation(&mut self, program: Variable, context: Variable, source: &[u8]) -> Result<Code> {
        let stem = self.common.program.families.get(program.family).stem.clone();
        let arguments = self.source_arguments(stem.as_deref().unwrap_or("program"), source)?;
        Ok(code!("$ = CREATE(clCreateProgramWithSource, $, $);", program, context, arguments))
    }

    fn create_from_binaries(
        &mut self,
        mut request: Request<'_>,
        all: &[Value],
        stem: &str,
    ) -> Result {
        let (call, trace) = (request.call, self.common.trace);
        let (mut lengths, mut files) = (Vec::new(), Vec::new());
        for binary in all {
            let bytes = binary.data().map(|data| trace.read_code(data)).transpose()?;
            let path = bytes.as_ref().map(|bytes| self.opaque_file(stem, "bin", bytes));
            files.push(path.transpose()?.map_or(code!("NULL"), |path| code!("load(\"$\")", path)));
            lengths.push(code!("$", bytes.map_or(0, |bytes| bytes.len() as u64)));
        }
        request.give(Arg::lengths, Code::array("size_t", lengths));
        request.give(Arg::binaries, Code::array("const unsigned char *", files));
        request.give(Arg::binary_status, code!("NULL"));
        self.merge_devices(&mut request);
        let from_binary = self.statement(request)?;

        let known = self.common.survey.model.binaries();
        let builds = all.iter().filter_map(|binary| known.build_of(binary.data()?));
        let build = builds.into_iter().find(|build| build.sources().1);
        let context = call.args().object(Arg::context).and_then(|context| self.variable(context));
        let created = call.result().object().and_then(|id| Some((id, self.variable(id)?)));
        let statement = match (created.zip(context), build) {
            (Some(((id, program), context)), Some(build)) => {
                let mut steps = Vec::new();
                self.rebuild(build, program, context, &mut steps)?;
                self.own.programs.with_fallback.insert(id);
                let (here, elsewhere) = (Code::block([from_binary]), Code::block(steps));
                self.need(Module::Edits);
                code!("if (binaries_apply()) {$\n} else {$\n}", here, elsewhere)
            }
            (Some(_), None) => {
                self.note(
                    "a program comes from a binary whose source the trace never saw, so it \
                           runs only on the recorded platform; record again with --force-source",
                );
                let refusal = "give_up(\"this program is a binary for the recorded platform\");";
                code!("if (!on_recorded_platform)\n    $\n$", refusal, from_binary)
            }
            (None, _) => from_binary,
        };
        self.emit(Topic::Program, statement);
        Ok(())
    }

    /// Adds the steps that do a recorded build again, with all that it was made of.
    fn rebuild(
        &mut self,
        build: &Build,
        program: Variable,
        context: Variable,
        steps: &mut Vec<Code>,
    ) -> Result {
        if steps.len() > MAX_PARTS {
            return Err(refusal("its binary is linked from too many parts"));
        }
        let Recipe { source, options } = self.recipe(&build.call, Some(build))?;
        let mut parts = Vec::new();
        let last = match (&build.origin, source) {
            (Origin::Binary(Some(earlier)), _) => {
                return self.rebuild(earlier, program, context, steps);
            }
            (Origin::Linked(inputs), _) => {
                for input in inputs {
                    parts.push(self.take(Some("part".into()), "program", "cl_program"));
                    self.rebuild(input, parts[parts.len() - 1], context, steps)?;
                }
                let inputs = code!("$, $", parts.len() as u64, list_of("cl_program", &parts));
                let link = "$ = CREATE(clLinkProgram, $, 0, NULL, $, $, NULL, NULL);";
                code!(link, program, context, options, inputs)
            }
            (_, Some(source)) => {
                steps.push(self.creation(program, context, &source)?);
                for (name, text) in &build.named_headers {
                    let header = self.take(identifier(name).map(Rc::from), "program", "cl_program");
                    steps.push(self.creation(
                        header,
                        context,
                        &self.common.trace.read_code(text)?,
                    )?);
                    parts.push(header);
                }
                let names =
                    build.named_headers.iter().map(|(n, _)| code!("$", string(n.as_bytes())));
                let headers = match (build.call.action(), parts.len() as u64) {
                    (Action::Build, _) => Code::default(),
                    (_, 0) => code!("0, NULL, NULL, "),
                    (_, count) => {
                        let names = Code::array("const char *", names);
                        code!("$, $, $, ", count, list_of("cl_program", &parts), names)
                    }
                };
                let function = build.call.function.name();
                code!("BUILD($, $, 0, NULL, $, $NULL, NULL);", function, program, options, headers)
            }
            _ => return Err(refusal("its binary's source is not in the trace")),
        };
        steps.push(last);
        for part in parts {
            steps.push(code!("CHECK(clReleaseProgram($));", part));
            self.own.occupancy.give_back(part);
        }
        Ok(())
    }

    /// Writes a build, a compilation or a link.
    pub(super) fn build(&mut self, call: &Call, build: Option<&Build>) -> Result {
        let mut request = Request::new(call, Topic::Program);
        if self.common.survey.failed_later.contains(&call.id) {
            // The analyzer blames the first call that missed the executable, if any did.
            let mut codes = self.common.survey.failures.keys().map(|&(_, code)| code);
            if !codes.any(|code| code == cl::CL_INVALID_PROGRAM_EXECUTABLE) {
                return Ok(());
            }
            request.failure = Some(cl::CL_BUILD_PROGRAM_FAILURE);
        } else if !self.is_wanted(call) {
            return Ok(());
        }
        let (recipe, id) = (self.recipe(call, build)?, call.args().object(Arg::program));
        if let Some((id, source)) = id.zip(recipe.source) {
            self.replace_source(id, &source)?;
        }
        request.give(Arg::options, recipe.options);
        self.merge_devices(&mut request);
        let mut statement = self.statement(request)?;
        if id.is_some_and(|id| self.own.programs.with_fallback.contains(&id)) {
            statement = code!("if (binaries_apply()) {$\n}", Code::block([statement]));
        }
        self.emit(Topic::Program, statement);
        Ok(())
    }

    /// Other options can make a source include other files. A program with the new text then takes
    /// the place of the old one, with as many references.
    fn replace_source(&mut self, id: ObjectId, source: &[u8]) -> Result {
        let name = Data::of(source);
        if self.own.programs.sources.insert(id, name.clone()).is_none_or(|before| before == name) {
            return Ok(());
        }
        let context = self.objects().context_of(id).and_then(|context| self.variable(context));
        let Some((program, context)) = self.variable(id).zip(context) else { return Ok(()) };
        let references = self.objects().get(id).map_or(0, |program| program.references) as usize;
        let mut steps = vec![code!("CHECK(clReleaseProgram($));", program); references];
        steps.push(self.creation(program, context, source)?);
        steps.extend((1..references).map(|_| code!("CHECK(clRetainProgram($));", program)));
        steps.into_iter().for_each(|step| self.emit(Topic::Program, step));
        Ok(())
    }

    fn recipe(&mut self, call: &Call, build: Option<&Build>) -> Result<Recipe> {
        cltape_source::check_header_names(call).map_err(refusal)?;
        let recorded = self.common.files.privacy.hide(&call.args().get(Arg::options).text());
        let vetted = Vetted::new(&recorded);
        for option in &vetted.left_out {
            // The files are bundled, and the source names them directly.
            if !matches!(option.kind, Kind::IncludePath(_) | Kind::ForcedInclude(_)) {
                self.note(option.why_left_out());
            }
            if option.can_change_results() && call.error().is_none() {
                self.depart(options::why_incomplete(option.text));
            }
        }
        let mut kept: Vec<_> = vetted.kept.iter().map(|option| option.text.to_owned()).collect();
        let mut has_headers = false;
        let mut source = None;
        if let Some((build, Origin::Source(text))) = build.map(|build| (build, &build.origin)) {
            let unit = Unit::recorded(self.common.trace, build, text)?;
            unit.gaps().iter().for_each(|gap| self.note(format!("headers may be missing: {gap}")));
            let relocated = unit.relocate().map_err(|error| refusal(error.to_string()))?;
            has_headers = !unit.includes.directives.is_empty();
            if has_headers {
                kept.push(format!("-I {}", self.common.files.includes(&relocated)?));
            }
            source = Some(vetted.source(relocated.source));
        }
        let portable: Vec<_> =
            kept.iter().filter(|o| !options::is_unportable(o)).cloned().collect();
        let spell = |options: &[String]| match options {
            [] => "NULL".to_owned(),
            _ => string(options.join(" ").as_bytes()),
        };
        let mut options = match portable == kept {
            true => code!("$", spell(&kept)),
            false => code!("on_recorded_platform ? $ : $", spell(&kept), spell(&portable)),
        };
        if has_headers {
            self.need(Module::Edits);
            options = code!("past_caches($)", options);
        }
        Ok(Recipe { source, options })
    }

    /// The program will not do what the recorded one did, so it can no longer pass.
    fn depart(&mut self, reason: String) {
        self.note(reason.clone());
        self.common.program.departure.get_or_insert(reason);
        if self.life.has_results && !std::mem::replace(&mut self.own.programs.has_departed, true) {
            self.emit(Topic::Program, code!("stop_comparing();"));
        }
    }
}
