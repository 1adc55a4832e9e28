//! The exports that make the shim a loader layer (`cl_loader_layers`).

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

use cltape_format::api::Function;
use cltape_format::api::abi::{DISPATCH_SLOTS, word};
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100, CL_LAYER_NAME};
use opencl_sys::{CL_INVALID_VALUE, CL_SUCCESS};

use crate::route::NEXT_LAYER;
use crate::{entry_points, memory, settings};

static DISPATCH: [AtomicUsize; DISPATCH_SLOTS] = [const { AtomicUsize::new(0) }; _];

#[unsafe(no_mangle)]
unsafe extern "system" fn clGetLayerInfo(
    name: u32,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> i32 {
    let answer: &[u8] = match name {
        CL_LAYER_API_VERSION => &CL_LAYER_API_VERSION_100.to_ne_bytes(),
        CL_LAYER_NAME => b"cltape\0",
        _ => return CL_INVALID_VALUE,
    };
    // SAFETY: the loader gives the room that it names.
    unsafe { memory::answer(answer, size as u64, word(value), word(size_ret)) }
}

/// The only initializer that ocl-icd knows.
#[unsafe(no_mangle)]
unsafe extern "system" fn clInitLayer(
    num_entries: u32,
    target: *const cl_icd_dispatch,
    num_entries_ret: *mut u32,
    dispatch_ret: *mut *const cl_icd_dispatch,
) -> i32 {
    // SAFETY: the arguments are the loader's.
    unsafe { start(num_entries, target, num_entries_ret, dispatch_ret) }
}

/// Khronos's loader skips a layer that lacks this one.
#[unsafe(no_mangle)]
unsafe extern "system" fn clInitLayerWithProperties(
    num_entries: u32,
    target: *const cl_icd_dispatch,
    num_entries_ret: *mut u32,
    dispatch_ret: *mut *const cl_icd_dispatch,
    _properties: *const c_void,
) -> i32 {
    // SAFETY: the arguments are the loader's.
    unsafe { start(num_entries, target, num_entries_ret, dispatch_ret) }
}

/// # Safety
/// The arguments must be those of `clInitLayer`.
unsafe fn start(
    num_entries: u32,
    target: *const cl_icd_dispatch,
    num_entries_ret: *mut u32,
    dispatch_ret: *mut *const cl_icd_dispatch,
) -> i32 {
    if target.is_null() || num_entries_ret.is_null() || dispatch_ret.is_null() {
        return CL_INVALID_VALUE;
    }
    let known = DISPATCH_SLOTS.min(num_entries as usize);
    // SAFETY: a dispatch table is `num_entries` function pointers.
    let next = unsafe { std::slice::from_raw_parts(target.cast::<usize>(), known) };
    for (slot, &address) in next.iter().enumerate() {
        NEXT_LAYER[slot].store(address, Ordering::Release);
        DISPATCH[slot].store(address, Ordering::Release);
    }
    for &function in Function::ALL {
        let slot = function.dispatch_slot().filter(|&slot| next.get(slot).is_some_and(|&a| a != 0));
        if let Some(slot) = slot {
            DISPATCH[slot].store(entry_points::for_layer(function), Ordering::Release);
        }
    }
    // ocl-icd cuts the list up in place, which would leave children with only its first layer.
    if let Some(layers) = &settings::get().layers {
        settings::pass_on(settings::LAYERS, layers.clone());
    }
    // SAFETY: the loader gives room for both results.
    unsafe {
        num_entries_ret.write(known as u32);
        dispatch_ret.write(DISPATCH.as_ptr().cast());
    }
    CL_SUCCESS
}
