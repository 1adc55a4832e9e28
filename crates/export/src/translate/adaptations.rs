//! What the program does on a device that refuses a local size, or lacks fine-grained SVM.

use std::rc::Rc;

use cltape_format::api::{Arg, Flags};
use cltape_format::{CallId, Value};
use cltape_model::Kernel;
use cltape_plan::{Expected, Invocation, SvmAccess};
use cltape_source::{Compiler, DeviceProgram, LocalSizes, macro_assertions, options};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Translator;
use super::arguments::{Given, flags};
use crate::Result;
use crate::code::{Code, Hole, code, identifier, string};
use crate::loops::Topic;
use crate::runtime::Runtime;

/// Groups up to this size stay plain in `main.c`, since hardly any device refuses them.
const SMALL_GROUP: u64 = 64;

pub struct Regrouping {
    local_sizes: LocalSizes,
    /// By build and name, the macros under which a kernel can take any local size.
    kernels: FxHashMap<(Option<CallId>, Rc<str>), Option<Code>>,
}

impl Regrouping {
    pub fn new(compiler: &Compiler) -> Self {
        Self { local_sizes: LocalSizes::new(compiler), kernels: FxHashMap::default() }
    }
}

impl Translator<'_, '_, '_> {
    pub fn launch(&mut self, it: &Invocation, mut given: Given) -> Result<Code> {
        let args = it.args();
        let [global, local] = [Arg::global_work_size, Arg::local_work_size]
            .map(|arg| args.get(arg).list().iter().map(Value::int));
        let may_be_refused = local.clone().fold(1, u64::saturating_mul) > SMALL_GROUP
            || global.zip(local.clone()).any(|(global, local)| !global.is_multiple_of(local));
        let is_sound = it.expected == Expected::Success && local.len() <= 3;
        let macros = match args.object(Arg::kernel).and_then(|id| self.objects().kernel(id)) {
            Some(kernel) if is_sound && may_be_refused => self.macros_for_regrouping(kernel)?,
            _ => None,
        };
        let Some(macros) = macros else { return self.checked(it, &given, None) };
        self.need(Runtime::Edits);
        self.need(Runtime::LocalSize);
        self.look_up(it.device, it.function)?;
        let sides = Code::list(local.map(|side| Hole::Unsigned.with(side)));
        given.push((Arg::local_work_size, code!("LOCAL_SIZE($)", sides)));
        let (kernel, arguments) = (self.handle(args.get(Arg::kernel)), self.arguments(it, &given)?);
        Ok(code!("CHECK_LAUNCH($, $, $($));", kernel, macros, it.function.name(), arguments))
    }

    fn macros_for_regrouping(&mut self, kernel: &Kernel) -> Result<Option<Code>> {
        let key = (kernel.build.as_ref().map(|build| build.call.id), Rc::clone(&kernel.name));
        if let Some(known) = self.shared.regrouping.kernels.get(&key) {
            return Ok(known.clone());
        }
        let device = kernel.build.as_ref().and_then(|it| self.process.device(*it.devices.first()?));
        let (local_sizes, trace) = (&self.shared.regrouping.local_sizes, self.shared.trace);
        let program =
            device.and_then(|it| local_sizes.may_change_on(trace, (kernel, it), &it.info).ok());
        let macros = match program {
            Some(program) => self.macro_test(&kernel.name, &program)?,
            None => None,
        };
        self.shared.regrouping.kernels.insert(key, macros.clone());
        Ok(macros)
    }

    /// The program's device is not known yet, so it tests for the macros that libclang was given.
    /// `None` where one build cannot test for them all.
    fn macro_test(&mut self, kernel: &str, program: &DeviceProgram) -> Result<Option<Code>> {
        let tested = program.units.iter().zip(&program.macros).filter(|(_, it)| !it.is_empty());
        let flags = match tested.map(|(unit, _)| unit.device_options()).all_equal_value() {
            Ok(flags) => flags,
            Err(None) => return Ok(Some(code!("NULL"))),
            Err(Some(_)) => return Ok(None),
        };
        let flags =
            options::split(&flags).into_iter().filter(|it| !options::is_unportable(it.text));
        let assertions: String = program.macros.iter().map(macro_assertions).collect();
        let source = assertions + "kernel void macros(global int *unused) {}\n";
        let stem = format!("{}-macros", identifier(kernel).unwrap_or("kernel".into()));
        let path = self.shared.files.code(&stem, "cl", source.as_bytes())?;
        Ok(Some(code!("MACROS(\"$\", $)", path, string(options::join(flags).as_bytes()))))
    }

    /// The flags of an allocation of fine-grained SVM.
    pub fn offered_svm(&mut self, it: &Invocation) -> Code {
        self.need(Runtime::FineGrain);
        let flags = flags(Flags::MemFlags, it.args().int(Arg::flags));
        code!("offered_svm($, $)", self.handle(it.args().get(Arg::context)), flags)
    }

    pub fn map_svm(&mut self, SvmAccess { context, start, size, writes }: SvmAccess) {
        let (topic, flags) =
            if writes { (Topic::Transfer, "CL_MAP_WRITE") } else { (Topic::Sequel, "CL_MAP_READ") };
        let (context, start) = (self.handle(&Value::Object(context)), self.pointer(Some(start)));
        self.emit(
            topic,
            code!("map_svm($, $, $, $);", context, flags, start, Hole::Size.with(size)),
        );
    }
}
