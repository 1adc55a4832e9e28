//! The library between a program and its OpenCL driver, which writes every call to a trace.
//!
//! It is a stand-in for `libOpenCL.so.1` or `OpenCL.dll`, and a loader layer at once.
//!
//! Three rules hold throughout: the program must not notice, a call is in the trace before the
//! driver sees it, and no lock is held across a call into the driver, which may run the program's
//! callbacks on any thread.

mod arguments;
mod callbacks;
mod callers;
mod commands;
mod complaints;
mod devices;
mod dispatch;
mod emulation;
mod entry_points;
mod force_source;
mod handles;
mod imports;
mod includes;
mod intercept;
mod keep_last;
mod kernels;
mod launch;
mod layer;
mod memory;
mod polls;
mod printing;
mod process;
mod programs;
mod results;
mod route;
mod session;
mod set_arg;
mod settings;
mod sys;
mod thread;
mod timing;
mod unknown;
mod uploads;
mod usage;

/// Shells and linkers inherit the preload too, so nothing here opens a file.
#[ctor::ctor(unsafe)]
fn on_load() {
    settings::get();
    sys::settle_in(session::forget_parent, route::open_loader_now);
}
