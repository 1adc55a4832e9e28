//! What is kept of a call, decided for each kind of argument.

use std::io;

use cltape_edit::{Sink, arguments, source_arguments};
use cltape_format::api::{Action, Arg, Function, Kind, Param};
use cltape_format::{Call, Outcome, Return, Value};
use opencl_sys as cl;

use crate::Redactor;

/// One call on its way into the new trace.
pub(crate) struct CallRedactor<'a, 't> {
    pub redactor: &'a mut Redactor,
    pub call: &'a Call,
    pub out: &'a Sink<'t>,
}

impl CallRedactor<'_, '_> {
    pub fn redact(mut self, process: u32) -> io::Result<Call> {
        // The stack only leads to symbols and paths.
        let Call { number, id, function, ref values, ref outcome, stack: _ } = *self.call;
        let (function, values) = match self.replacement(process)? {
            Some(replacement) => replacement,
            None => {
                let params = function.spec().params.iter().zip(values);
                let values = params.map(|(param, value)| self.value(param, value));
                (function, values.collect::<io::Result<_>>()?)
            }
        };
        let outcome = match outcome {
            Outcome::Returned { time, value: Return { status, result, outputs } } => {
                let outputs = if function == self.call.function { &outputs[..] } else { &[] };
                let (result, outputs) = (numbers(result), self.outputs(outputs)?);
                let value = Return { status: *status, result, outputs };
                Outcome::Returned { time: *time, value }
            }
            Outcome::Unfinished => Outcome::Unfinished,
            Outcome::Lost => Outcome::Lost,
        };
        Ok(Call { number, id, function, values, outcome, stack: None })
    }

    /// Every program comes from a stand-in's source, whatever it came from. Returns the other
    /// function, with its arguments.
    fn replacement(&self, process: u32) -> io::Result<Option<(Function, Vec<Value>)>> {
        let Self { redactor, call, out } = self;
        let Some(programs) = redactor.programs.as_ref().filter(|_| call.succeeded()) else {
            return Ok(None);
        };
        let subject = call.values.first().map(numbers).unwrap_or_default();
        Ok(match call.function {
            Function::clCreateProgramWithBuiltInKernels => None,
            // It would fail on a program from source. A query keeps the calls' numbers.
            Function::clSetProgramSpecializationConstant => {
                let query = (Arg::param_name, Value::Int(cl::CL_PROGRAM_NUM_DEVICES.into()));
                let function = Function::clGetProgramInfo;
                Some((function, arguments(function, &[(Arg::program, subject), query])))
            }
            _ if call.action() == Action::CreateProgram => {
                let source = programs.source(process, call.result().object());
                let values = source_arguments(subject, out.store([source.as_bytes()])?);
                Some((Function::clCreateProgramWithSource, values))
            }
            _ => None,
        })
    }

    fn value(&mut self, param: &Param, value: &Value) -> io::Result<Value> {
        use Kind::*;
        let (call, keep) = (self.call, self.redactor.keep);
        let is_code = call.function == Function::clSetProgramSpecializationConstant;
        Ok(match param.kind {
            Uint | Int | Size | Bool | Enum | Bits(_) | Opaque | Callback(_) | Handle(_)
            | Handles(..) | WaitList | SyncPoints | Enums(_) | Sizes(_) | Addresses(_) | Triple
            | Properties | ContextProperties | Partition | BufferRegion | ImageFormat
            | ImageDesc | OutStatus | OutUint | OutUlong | OutSize | OutEvent | OutSyncPoint
            | OutHandles(_) | OutArray(..) | Answer => numbers(value),

            Bytes(_) if is_code && keep.kernels => value.clone(),
            // The sizes that a query is about.
            Bytes(_) if call.action() == Action::Query => value.clone(),
            Address | Bytes(_) | Color | KernelArg | DispatchConfigs if keep.data && !is_code => {
                value.clone()
            }
            Address => {
                let blank = self.blank(value)?;
                let is_pending = call.succeeded() && !call.args().is_blocking();
                let is_write = call.function.position(Arg::blocking).is_some();
                if let Some((real, blank)) = value.data().zip(blank.data())
                    && is_write
                    && is_pending
                {
                    self.redactor.contents.begin_write(call.id, real, blank);
                }
                blank
            }
            KernelArg if !keep.kernels && value.as_bytes().is_some() => {
                let index = call.args().int(Arg::arg_index);
                let bytes = value.as_bytes().unwrap_or_default();
                Value::bytes(&self.redactor.contents.number_for(index, bytes))
            }
            Bytes(_) | Color | KernelArg | DispatchConfigs => self.blank(value)?,
            // Pointers, or a switch.
            ExecInfo => match value.as_bytes() {
                Some(bytes) if bytes.len() == size_of::<cl::cl_bool>() => {
                    Value::bytes(&u32::from(bytes.iter().any(|&byte| byte != 0)).to_ne_bytes())
                }
                _ => self.blank(value)?,
            },

            Text if param.name == Arg::func_name => match value.as_bytes() {
                Some(_) => Value::bytes(public_name(&value.text()).as_bytes()),
                None => numbers(value),
            },
            Text | Texts(_) | Sources | Binaries | Blob(_) if keep.kernels => value.clone(),
            Text => match (self.redactor.programs.as_mut(), value.as_bytes()) {
                (Some(programs), Some(_)) => {
                    Value::bytes(programs.text(call, param.name, &value.text()).as_bytes())
                }
                _ => numbers(value),
            },
            Texts(_) if !value.list().is_empty() => {
                let name = |index| Value::bytes(format!("header_{index}.h").as_bytes());
                Value::List((0..value.list().len()).map(name).collect())
            }
            Texts(_) | Sources | Binaries | Blob(_) => self.blank(value)?,
        })
    }

    fn outputs(&mut self, outputs: &[(u8, Value)]) -> io::Result<Vec<(u8, Value)>> {
        let (call, args, mut kept) = (self.call, self.call.args(), Vec::new());
        let is_poll = call.function == Function::clGetEventInfo
            && args.asks_for(cl::CL_EVENT_COMMAND_EXECUTION_STATUS);
        // It ties a later program from that binary to its source.
        let is_binary =
            call.function == Function::clGetProgramInfo && args.asks_for(cl::CL_PROGRAM_BINARIES);
        for (position, value) in outputs {
            let Some(param) = call.function.spec().params.get(usize::from(*position)) else {
                continue;
            };
            let value = match param.kind {
                Kind::Answer if is_poll || is_binary && self.redactor.keep.kernels => value.clone(),
                // Later calls pass it as a pointer.
                Kind::Answer if call.device_address().is_some() => value.clone(),
                Kind::Answer | Kind::OutArray(..) => continue,
                _ => self.value(param, value)?,
            };
            kept.push((*position, value));
        }
        Ok(kept)
    }

    /// The same shape, with zeros for all bytes.
    fn blank(&mut self, value: &Value) -> io::Result<Value> {
        Ok(match value {
            Value::Null | Value::Int(_) | Value::Object(_) => value.clone(),
            Value::Bytes(bytes) => Value::bytes(&vec![0; bytes.len()]),
            Value::List(values) => {
                Value::List(values.iter().map(|value| self.blank(value)).collect::<Result<_, _>>()?)
            }
            Value::Data(data) => Value::Data(self.redactor.contents.blank(data, self.out)?),
            Value::Memory(address, data) | Value::Presumed(address, data) => {
                Value::Memory(*address, self.redactor.contents.blank(data, self.out)?)
            }
            Value::Lookalike(_, object) => Value::Lookalike(0, *object),
        })
    }
}

/// Only numbers and objects pass, whatever a trace holds in their place.
fn numbers(value: &Value) -> Value {
    match value {
        Value::Int(_) | Value::Object(_) => value.clone(),
        Value::List(values) => Value::List(values.iter().map(numbers).collect()),
        _ => Value::Null,
    }
}

/// An unknown function may be private, so of its name there stays only whether it is a query's.
pub(crate) fn public_name(name: &str) -> &'static str {
    let known = Function::ALL.iter().map(|function| function.name()).find(|known| *known == name);
    known.unwrap_or(if cltape_format::api::is_query(name) { "clGetUnknown" } else { "clUnknown" })
}
