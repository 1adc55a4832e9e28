//! Kernel objects and their arguments.

use std::rc::Rc;

use cltape_format::api::{Arg, Function};
use cltape_format::dispatch::{SETTERS, WORK_SIZES};
use cltape_format::facts::KernelParam;
use cltape_format::{Args, ObjectId, Value, query};
use cltape_model::{Element, Kernel, Scalar};
use cltape_plan::{ArgumentValue, Invocation, LaunchUpdate, Meaning, Operand, Product};

use super::arguments::Given;
use super::{Translator, refusal};
use crate::code::{Code, Hole, code, comment, identifier};
use crate::files::Bytes;
use crate::variables::Stem;
use crate::{Result, literals};

/// The value of an argument.
enum Spelt {
    /// A C type, and what initializes it.
    Typed(String, Code),
    /// A pointer to its bytes.
    Raw(Code),
}

impl Spelt {
    fn pointer(self) -> Code {
        match self {
            Self::Typed(c_type, value) => code!("&($){$}", c_type, value),
            Self::Raw(pointer) => pointer,
        }
    }
}

impl Translator<'_, '_, '_> {
    fn parameter(&mut self, kernel: &Kernel, index: u64) -> Option<KernelParam> {
        if let Some(described) = kernel.param(index).filter(|param| !param.name.is_empty()) {
            return Some(described.clone());
        }
        let source = self.shared.types.footprint(kernel);
        let declared = source.as_ref().and_then(|source| source.params.get(index as usize));
        declared.or(kernel.param(index)).cloned()
    }

    /// The numbers that a call passes by value. Drivers name a typedef, and do not resolve it.
    fn element_passed(&mut self, args: Args<'_>, param: Option<&KernelParam>) -> Option<Element> {
        Element::named(&param?.type_name).or_else(|| {
            let source = self.shared.types.footprint(self.objects().kernel(args.subject()?)?)?;
            source.values.get(args.int(Arg::arg_index) as usize)?.clone()
        })
    }

    /// The first parameter that gets the object which a call creates.
    fn first_parameter(&mut self, creation: u64) -> Option<KernelParam> {
        let (kernel, index) = self.shared.survey.uses.get(&creation)?;
        self.parameter(kernel, *index)
    }

    pub fn argument_name(&mut self, creation: u64) -> Stem {
        identifier(&self.first_parameter(creation)?.name).map(Rc::from)
    }

    /// The numbers that kernels take the object of a call for.
    pub fn scalar_of(&mut self, creation: u64) -> Option<Scalar> {
        literals::scalar_of(&Element::named(&self.first_parameter(creation)?.type_name)?)
    }

    pub fn scalar_in(&mut self, mem: Option<ObjectId>) -> Option<Scalar> {
        self.scalar_of(self.objects().get(mem?)?.created_by())
    }

    /// Whether a call creates or is about a kernel that is left out of its source.
    pub fn is_for_unused_kernel(&mut self, it: &Invocation) -> bool {
        if let Some(Product::Object(id, _)) = it.product
            && let Some(kernel) = self.objects().kernel(id)
            && self.shared.survey.kept_kernels.leaves_out(kernel)
        {
            self.own.unused_kernels.insert(id);
            return true;
        }
        it.args().subject().is_some_and(|id| self.own.unused_kernels.contains(&id))
    }

    pub fn set_arg(&mut self, it: &Invocation) -> Result<Code> {
        let (args, index) = (it.args(), it.args().int(Arg::arg_index));
        let kernel = args.subject().and_then(|id| self.objects().kernel(id));
        let param = kernel.and_then(|kernel| self.parameter(kernel, index));
        let params = [kernel.and_then(|kernel| kernel.param(index)), param.as_ref()];
        let (statement, named) = match it.operand(Arg::arg_value) {
            Some(Operand::Argument(value)) => {
                let (spelt, named) = self.spell(it, value, params)?;
                (self.pass(it, index, spelt)?, named)
            }
            _ => (self.checked(it, &Given::new(), None)?, None),
        };
        // A variable that is named after the parameter says it already.
        let name = param.map(|param| param.name).unwrap_or_default();
        if name.is_empty() || named.as_deref() == Some(name.as_str()) || it.expected.is_failure() {
            return Ok(statement);
        }
        Ok(code!("$ // $", statement, comment(&name)))
    }

    /// A pointer to a `struct dispatch_config`.
    pub fn launch_update(&mut self, it: &Invocation, update: &LaunchUpdate) -> Result<Code> {
        let command = self.token(it.args(), Arg::mutable_handle, update.command);
        let mut fields = vec![code!(".command = $", command.unwrap_or(code!("NULL")))];
        fields.push(code!(".work_dim = $", u64::from(update.work_dim)));
        for (function, name) in SETTERS.into_iter().zip(["args", "svm_args", "exec_infos"]) {
            let own = update.settings.iter().filter(|setting| setting.function == function);
            let list = own.map(|setting| self.setting(setting)).collect::<Result<Vec<_>>>()?;
            if !list.is_empty() {
                fields.push(code!(".num_$ = $", name, list.len() as u64));
                fields.push(code!(".$ = $", name, Code::array("struct dispatch_setting", list)));
            }
        }
        for (arg, sizes) in WORK_SIZES.into_iter().zip(&update.sizes) {
            let sizes = sizes.iter().map(|it| it.iter().map(|&size| Hole::Unsigned.with(size)));
            fields.extend(sizes.map(|it| code!(".$ = $", arg.name(), Code::array("size_t", it))));
        }
        Ok(code!("&(struct dispatch_config){$}", Code::list(fields)))
    }

    /// The arguments of a call without its kernel, as a `struct dispatch_setting`.
    fn setting(&mut self, it: &Invocation) -> Result<Code> {
        let mut given = vec![(Arg::kernel, Code::default())];
        let index = it.args().int(Arg::arg_index);
        if let Some(Operand::Argument(value)) = it.operand(Arg::arg_value) {
            let kernel = it.args().subject().and_then(|id| self.objects().kernel(id));
            let param = kernel.and_then(|kernel| self.parameter(kernel, index));
            let params = [kernel.and_then(|kernel| kernel.param(index)), param.as_ref()];
            given.push((Arg::arg_value, self.spell(it, value, params)?.0.pointer()));
        } else if it.function == Function::clSetKernelArgSVMPointer {
            given.push((Arg::arg_index, code!("$, 0", index)));
        }
        Ok(code!("{$}", self.arguments(it, &given)?))
    }

    fn pass(&mut self, it: &Invocation, index: u64, spelt: Spelt) -> Result<Code> {
        let pointer = match spelt {
            Spelt::Typed(c_type, value) if !it.expected.is_failure() => {
                let kernel = self.handle(it.args().get(Arg::kernel));
                return Ok(code!("SET_ARG($, $, $, $);", kernel, index, c_type, value));
            }
            other => other.pointer(),
        };
        self.checked(it, &vec![(Arg::arg_value, pointer)], None)
    }

    /// With what the variable in it is named after.
    fn spell(
        &mut self,
        it: &Invocation,
        value: &ArgumentValue,
        params: [Option<&KernelParam>; 2],
    ) -> Result<(Spelt, Stem)> {
        let (bytes, param) = (&value.bytes[..], params[1]);
        let spelt = match value.meaning(params) {
            Meaning::Object(id, kind) => {
                if params == [None, None] {
                    self.note(ArgumentValue::GUESSED);
                }
                let spelt = Spelt::Typed(kind.c_type().to_owned(), self.handle(&Value::Object(id)));
                return Ok((spelt, self.stem_of(Some(id))));
            }
            Meaning::Pointer(pointer) => Spelt::Typed("void *".into(), self.pointer(Some(pointer))),
            // The driver would follow the stale handle, so it gets none to follow.
            Meaning::Dangling if it.expected.is_failure() => Spelt::Raw(code!("NULL")),
            Meaning::Dangling => return Err(refusal(ArgumentValue::dangling().reason)),
            Meaning::Bytes if bytes == [0; 8] && param.is_some_and(KernelParam::takes_memory) => {
                Spelt::Typed("cl_mem".into(), code!("NULL"))
            }
            Meaning::Bytes if self.holds_pointers(Bytes::Made(bytes)) => {
                let literal = literals::array(bytes, Some(Scalar::Unsigned(8)));
                Spelt::Raw(self.with_pointers(Bytes::Made(bytes), literal))
            }
            Meaning::Bytes => by_value(bytes, self.element_passed(it.args(), param)),
        };
        Ok((spelt, None))
    }
}

fn by_value(bytes: &[u8], element: Option<Element>) -> Spelt {
    let element = element.filter(|element| element.size == bytes.len() as u64);
    let known = element.as_ref().and_then(literals::scalar_of);
    let wanted = known.or_else(|| guess(bytes));
    match (literals::numbers(bytes, wanted), element) {
        ((scalar, values), _) if values.len() == 1 => {
            Spelt::Typed(format!("cl_{scalar}"), Code::list(values))
        }
        ((scalar, values), Some(element)) if Some(scalar) == known => {
            let name = format!("{scalar}{}", element.fields[0].count);
            match Element::named(&name) == Some(element) {
                true => Spelt::Typed(format!("cl_{name}"), code!("{$}", Code::list(values))),
                // A struct of like numbers.
                false => Spelt::Raw(Code::array(&format!("cl_{scalar}"), values)),
            }
        }
        _ => match query::number(bytes).filter(|_| bytes.len() == size_of::<u64>()) {
            Some(bits) => Spelt::Typed("cl_ulong".into(), Hole::Hex.with(bits)),
            None => Spelt::Raw(literals::array(bytes, None)),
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
