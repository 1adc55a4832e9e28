//! Kernel objects and their arguments.

use std::rc::Rc;

use cltape_format::api::{Arg, Function};
use cltape_format::facts::{self, KernelParam};
use cltape_format::{Call, CallId, ObjectId, Value, query};
use cltape_model::Kernel;
use cltape_source::{Element, KernelFootprint, Scalar};
use rustc_hash::FxHashMap;

use super::calls::Request;
use super::handles::c_type;
use super::{Common, Translator, refusal};
use crate::code::{Code, Hole, code, comment, identifier, string};
use crate::files::Bytes;
use crate::loops::Topic;
use crate::{Result, literals};

/// What the source says of the kernels that the driver did not describe well enough, by build and
/// name.
#[derive(Default)]
pub struct Parameters(FxHashMap<(CallId, Rc<str>), Option<KernelFootprint>>);

/// The value of an argument.
enum Passed {
    /// A C type, and what initializes it.
    Typed(String, Code),
    /// A pointer to its bytes.
    Raw(Code),
}

impl Translator<'_, '_, '_> {
    fn parameter(&mut self, kernel: &Kernel, index: u64) -> Option<KernelParam> {
        if let Some(described) = kernel.param(index).filter(|param| !param.name.is_empty()) {
            return Some(described.clone());
        }
        let declared = self.source_of(kernel).and_then(|source| source.params.get(index as usize));
        declared.or(kernel.param(index)).cloned()
    }

    fn source_of(&mut self, kernel: &Kernel) -> Option<&KernelFootprint> {
        let key = (kernel.build.as_ref()?.call.id, kernel.name.clone());
        let Common { parameters, types, .. } = &mut *self.common;
        parameters.0.entry(key).or_insert_with(|| types.footprint(kernel)).as_ref()
    }

    /// The numbers that a call passes by value. Drivers name a typedef, and do not resolve it.
    fn element_passed(&mut self, call: &Call, param: Option<&KernelParam>) -> Option<Element> {
        Element::named(&param?.type_name).or_else(|| {
            let (args, objects) = (call.args(), self.objects());
            let source = self.source_of(objects.kernel(args.subject()?)?)?;
            source.values.get(args.int(Arg::arg_index) as usize)?.clone()
        })
    }

    /// The first parameter that gets the object which a call creates.
    fn first_parameter(&mut self, creation: u64) -> Option<KernelParam> {
        let (kernel, index) = self.common.survey.uses.get(&creation)?;
        self.parameter(kernel, *index)
    }

    pub(super) fn argument_name(&mut self, creation: u64) -> Option<Rc<str>> {
        identifier(&self.first_parameter(creation)?.name).map(Rc::from)
    }

    /// The numbers that kernels take the object of a call for.
    pub(super) fn scalar_of(&mut self, creation: u64) -> Option<Scalar> {
        literals::scalar_of(&Element::named(&self.first_parameter(creation)?.type_name)?)
    }

    pub(super) fn scalar_in(&mut self, mem: Option<ObjectId>) -> Option<Scalar> {
        self.scalar_of(self.objects().get(mem?)?.created_by())
    }

    pub(super) fn create_listed_kernel(&mut self, facts: &facts::Kernel) -> Result {
        if self.variable(facts.kernel).is_some() {
            return Ok(());
        }
        let program = self.objects().get(facts.kernel).and_then(|k| self.variable(k.parent?));
        let program = program.ok_or_else(|| refusal("a kernel's program is not known"))?;
        let kernel = self.take(identifier(&facts.name).map(Rc::from), "kernel", "cl_kernel");
        self.bind(facts.kernel, kernel);
        let name = string(facts.name.as_bytes());
        self.emit(
            Topic::Program,
            code!("$ = CREATE(clCreateKernel, $, $);", kernel, program, name),
        );
        Ok(())
    }

    pub(super) fn set_arg(&mut self, call: &Call) -> Result {
        let (args, mut request) = (call.args(), Request::new(call, Topic::Launch));
        let (index, kernel) = (u64::from(args.int(Arg::arg_index) as u32), args.subject());
        let param = kernel.and_then(|id| self.parameter(self.objects().kernel(id)?, index));
        let passed = match call.function {
            Function::clSetKernelArg => self.passed(call, param.as_ref())?,
            _ => None,
        };
        let statement = match (passed, kernel.and_then(|id| self.variable(id)), request.failure) {
            (Some(Passed::Typed(c_type, value)), Some(kernel), None) => {
                let remarks = self.remarks(call, None);
                code!("$SET_ARG($, $, $, $);", remarks, kernel, index, c_type, value)
            }
            (passed, ..) => {
                request.given.extend(passed.map(|passed| match passed {
                    Passed::Typed(c_type, value) => {
                        (Arg::arg_value, code!("&($){$}", c_type, value))
                    }
                    Passed::Raw(pointer) => (Arg::arg_value, pointer),
                }));
                self.statement(request)?
            }
        };
        // A variable that is named after the parameter says it already.
        let named = match *args.get(Arg::arg_value) {
            Value::Lookalike(_, id) => self.stem_of(Some(id)),
            _ => None,
        };
        let name = param.map(|param| param.name).filter(|name| !name.is_empty());
        let name = name.filter(|name| Some(name.as_str()) != named.as_deref() && call.succeeded());
        let label = name.map(|name| format!(" // {}", comment(&name))).unwrap_or_default();
        self.emit(Topic::Argument, code!("$$", statement, label));
        Ok(())
    }

    /// `None` where the trace holds no bytes, as for local memory.
    fn passed(&mut self, call: &Call, param: Option<&KernelParam>) -> Result<Option<Passed>> {
        let bytes = match *call.args().get(Arg::arg_value) {
            Value::Lookalike(bits, id) => {
                let object = self.objects().get(id).filter(|object| object.state.fits(param));
                if let Some((object, variable)) = object.zip(self.variable(id)) {
                    if param.is_none() {
                        self.note(
                            "some kernels' parameters are unknown, so arguments that equal a \
                                   live handle are taken for that handle",
                        );
                    }
                    let c_type = c_type(object.state.kind()).to_owned();
                    return Ok(Some(Passed::Typed(c_type, code!("$", variable))));
                }
                bits.to_le_bytes().to_vec()
            }
            Value::Bytes(ref bytes) => bytes.to_vec(),
            _ => return Ok(None),
        };
        if bytes.len() as u64 != call.args().int(Arg::arg_size) {
            return Err(refusal(super::host::WRONG_SIZE));
        }
        let word = query::number(&bytes).filter(|_| bytes.len() == size_of::<u64>());
        if let Some(word) = word.filter(|_| param.is_some_and(KernelParam::takes_memory)) {
            return match self.shared_pointer(word) {
                Some(null) if word == 0 => Ok(Some(Passed::Typed("cl_mem".into(), null))),
                Some(pointer) => Ok(Some(Passed::Typed("void *".into(), pointer))),
                // The driver would follow the stale handle, so it gets none to follow.
                None if call.error().is_some() => Ok(Some(Passed::Raw(code!("NULL")))),
                None => Err(refusal(
                    "it passes a memory object that had been released, or that the trace never \
                     saw created",
                )),
            };
        }
        if self.holds_pointers(Bytes::Made(&bytes)) {
            let literal = literals::array(&bytes, Some(Scalar::Unsigned(8)));
            return Ok(Some(Passed::Raw(self.with_pointers(Bytes::Made(&bytes), literal))));
        }
        Ok(Some(by_value(&bytes, self.element_passed(call, param))))
    }
}

fn by_value(bytes: &[u8], element: Option<Element>) -> Passed {
    let element = element.filter(|element| element.size == bytes.len() as u64);
    let known = element.as_ref().and_then(literals::scalar_of);
    let wanted = known.or_else(|| guess(bytes));
    match (literals::numbers(bytes, wanted), element) {
        ((scalar, values), _) if values.len() == 1 => {
            Passed::Typed(format!("cl_{scalar}"), Code::list(values))
        }
        ((scalar, values), Some(element)) if Some(scalar) == known => {
            let name = format!("{scalar}{}", element.fields[0].count);
            match Element::named(&name) == Some(element) {
                true => Passed::Typed(format!("cl_{name}"), code!("{$}", Code::list(values))),
                // A struct of like numbers.
                false => Passed::Raw(Code::array(&format!("cl_{scalar}"), values)),
            }
        }
        _ => match query::number(bytes).filter(|_| bytes.len() == size_of::<u64>()) {
            Some(bits) => Passed::Typed("cl_ulong".into(), Hole::Hex.with(bits)),
            None => Passed::Raw(literals::array(bytes, None)),
        },
    }
}

/// How bytes of an unknown type read best. Any answer gives the same bytes.
fn guess(bytes: &[u8]) -> Option<Scalar> {
    let as_real = match bytes.len() {
        4 => f32::from_le_bytes(bytes.try_into().ok()?).into(),
        8 => f64::from_le_bytes(bytes.try_into().ok()?),
        _ => return None,
    };
    (1e-6..1e6).contains(&as_real.abs()).then_some(Scalar::Float(bytes.len() as u8))
}
