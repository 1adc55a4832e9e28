//! What a trace says about a process.

use std::collections::BTreeMap;
use std::env;

use cltape_format::api::Function;
use cltape_format::facts::Process;

use crate::route::Route;
use crate::{settings, sys};

/// The variables that steer loaders and drivers. A trace is sent to strangers, so it gets no
/// others, and a prefix stands here only where a driver owns it.
const VARIABLES: &[&str] = &[
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
    "CUDA_CACHE_DISABLE",
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "GPU_ENABLE_LARGE_ALLOCATION",
    "GPU_FORCE_64BIT_PTR",
    "GPU_MAX_ALLOC_PERCENT",
    "GPU_MAX_HEAP_SIZE",
    "GPU_MAX_WORKGROUP_SIZE",
    "GPU_SINGLE_ALLOC_PERCENT",
    "GPU_USE_SYNC_OBJECTS",
    "HSA_OVERRIDE_GFX_VERSION",
    "OPENCL_VENDOR_PATH",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
];
const PREFIXES: &[&str] = &["CL_CONFIG_", "OCLGRIND_", "OCL_ICD_", "POCL_", "RUSTICL_"];

pub fn environment() -> BTreeMap<String, String> {
    let is_allowed =
        |name: &str| VARIABLES.contains(&name) || PREFIXES.iter().any(|p| name.starts_with(p));
    let environment = env::vars_os().filter_map(|(name, value)| {
        let name = name.into_string().ok().filter(|name| is_allowed(name))?;
        Some((name, value.to_string_lossy().into_owned()))
    });
    environment.collect()
}

pub fn describe(route: Route) -> Process {
    Process {
        pid: std::process::id(),
        parent_pid: cltape_system::parent_id(),
        main_thread: sys::main_thread(),
        host: cltape_system::host_name(),
        command: env::args_os().map(|arg| arg.to_string_lossy().into_owned()).collect(),
        environment: environment(),
        system: format!("{} {}", env::consts::OS, env::consts::ARCH),
        pointer_bits: usize::BITS,
        big_endian: cfg!(target_endian = "big"),
        way_in: if route == Route::Export { "export" } else { "layer" }.to_owned(),
        loader: route.loader().unwrap_or_default(),
        last_function: Function::ALL.iter().max().map(|function| function.0),
        recorder: env!("CARGO_PKG_VERSION").to_owned(),
        no_data: settings::get().no_data,
    }
}
