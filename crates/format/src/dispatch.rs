//! The changes that `clUpdateMutableCommandsKHR` makes to launches in a command buffer.

use crate::api::{Arg, Function};
use crate::{Call, ObjectId, Value};

/// The functions whose arguments, without the kernel, a change holds in its three lists.
pub const SETTERS: [Function; 3] =
    [Function::clSetKernelArg, Function::clSetKernelArgSVMPointer, Function::clSetKernelExecInfo];

pub const WORK_SIZES: [Arg; 3] =
    [Arg::global_work_offset, Arg::global_work_size, Arg::local_work_size];

/// A recorded `cl_mutable_dispatch_config_khr`.
#[derive(Debug, Clone, Copy)]
pub struct DispatchConfig<'a> {
    /// The `mutable_handle` that the launch had returned.
    pub command: u64,
    pub work_dim: u64,
    /// For each of [`SETTERS`].
    settings: &'a [Value; 3],
    /// For each of [`WORK_SIZES`]; null where it stays.
    pub sizes: &'a [Value; 3],
}

impl<'a> DispatchConfig<'a> {
    pub fn new(value: &'a Value) -> Option<Self> {
        let ([command, work_dim], rest) = value.list().split_first_chunk()?;
        let (settings, sizes) = rest.split_first_chunk()?;
        let (command, work_dim) = (command.int(), work_dim.int());
        Some(Self { command, work_dim, settings, sizes: sizes.first_chunk()? })
    }

    pub fn all_of(update: &'a Call) -> impl Iterator<Item = Self> {
        update.args().get(Arg::configs).list().iter().filter_map(Self::new)
    }

    /// The calls that would give a kernel the same settings. They take the update's number.
    pub fn settings(self, update: &Call, kernel: Option<ObjectId>) -> impl Iterator<Item = Call> {
        SETTERS.into_iter().zip(self.settings).flat_map(move |(function, list)| {
            let (number, id, stack) = (update.number, update.id, update.stack);
            list.list().iter().map(move |own| {
                let mut values = vec![kernel.map_or(Value::Null, Value::Object)];
                values.extend_from_slice(own.list());
                values.resize(function.spec().params.len(), Value::Null);
                Call { number, id, function, values, outcome: update.outcome.clone(), stack }
            })
        })
    }
}
