//! The structures that `clUpdateMutableCommandsKHR` takes.

use cltape_format::api::Arg;
use cltape_format::{Value, query};
use opencl_sys::{self as cl, cl_mutable_dispatch_arg_khr, cl_mutable_dispatch_config_khr};

use crate::commands::Touched;
use crate::intercept::Call;
use crate::session::Session;
use crate::{arguments, memory};

/// In the form that [`DispatchConfig`](cltape_format::dispatch::DispatchConfig) reads. `None` where
/// one is of another type, or cannot be read.
pub fn configs(call: &Call<'_>) -> Option<Value> {
    let (types, count) = (call.word(Arg::config_types), call.word(Arg::num_configs));
    // SAFETY: the array, and all that the configurations lead to, are the call's own arguments.
    unsafe {
        let known = u64::from(cl::CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR);
        memory::numbers(types, count, 4)?.all(|it| it == known).then_some(())?;
        let each = call.words_behind(Arg::configs, Arg::num_configs)?.map(|at| config(call, at));
        each.collect::<Option<_>>().map(Value::List)
    }
}

/// # Safety
/// As for all of [`memory`].
unsafe fn config(call: &Call<'_>, address: u64) -> Option<Value> {
    // SAFETY: passed on to the caller. Any bytes are valid for these structures.
    unsafe {
        let config = structs::<cl_mutable_dispatch_config_khr>(address, 1)?.next()?;
        // The structure for execution info is laid out like that for arguments.
        let settings = |list: u64, count, value: &dyn Fn([u64; 3]) -> Vec<Value>| {
            let all = structs::<cl_mutable_dispatch_arg_khr>(list, count)?;
            let all = all.map(|it| [it.arg_index.into(), it.arg_size as u64, it.arg_value as u64]);
            Some(Value::List(all.map(value).map(Value::List).collect()))
        };
        let unread = |pointer| if pointer == 0 { Value::Null } else { Value::Int(pointer) };
        let sized = |[index, size, pointer]: [u64; 3], value: Option<Value>| {
            vec![Value::Int(index), Value::Int(size), value.unwrap_or(unread(pointer))]
        };
        let sizes = |list: *const usize| match list as u64 {
            0 => Some(Value::Null),
            list => memory::words(list, config.work_dim.into()).map(Iterator::collect),
        };
        Some(Value::List(vec![
            Value::Int(config.command as u64),
            Value::Int(config.work_dim.into()),
            settings(config.arg_list as u64, config.num_args, &|words @ [_, size, pointer]| {
                sized(words, memory::small(pointer, size).map(|it| argument(call.session, it)))
            })?,
            settings(config.arg_svm_list as u64, config.num_svm_args, &|[index, _, pointer]| {
                vec![Value::Int(index), unread(pointer)]
            })?,
            settings(config.exec_info_list as u64, config.num_exec_infos, &|words| {
                sized(words, arguments::exec_info(words))
            })?,
            sizes(config.global_work_offset)?,
            sizes(config.global_work_size)?,
            sizes(config.local_work_size)?,
        ]))
    }
}

/// # Safety
/// As for all of [`memory`], and any bytes must be a valid `T`.
unsafe fn structs<T>(address: u64, count: u32) -> Option<impl Iterator<Item = T>> {
    let len = u64::from(count) * size_of::<T>() as u64;
    // SAFETY: passed on to the caller.
    unsafe {
        let bytes = if count == 0 { &[] } else { memory::small(address, len)? };
        Some(bytes.chunks_exact(size_of::<T>()).map(|it| it.as_ptr().cast::<T>().read_unaligned()))
    }
}

/// The bytes of a kernel's argument, as the trace holds them.
pub fn argument(session: &Session, bytes: &[u8]) -> Value {
    let bits = query::number(bytes).filter(|_| bytes.len() == size_of::<usize>());
    let object = bits.and_then(|bits| Some(Value::Lookalike(bits, session.handles.id(bits)?)));
    object.unwrap_or_else(|| Value::bytes(bytes))
}

/// The memory that the changed launches may now touch. Any number may be a pointer.
pub fn targets(call: &Call<'_>, value: &Value) -> Vec<Touched> {
    match *value {
        Value::Lookalike(handle, _) => Vec::from_iter(Touched::output(call.session, handle)),
        Value::Int(address) if call.is_shared(address) => vec![Touched::Pointer(address)],
        _ => value.list().iter().flat_map(|part| targets(call, part)).collect(),
    }
}
