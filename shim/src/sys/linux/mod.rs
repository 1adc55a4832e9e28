//! What the shim needs from the operating system. This is the version for Linux with glibc.

mod exit_monitor;
mod heap;
mod helper;
mod imports;
mod loader;
mod stack;
mod stderr;
mod tap;

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use cltape_format::facts::End;

use super::PAGE;
pub use exit_monitor::MonitorLink;
pub use helper::run_unnoticed;
pub use loader::{library_at, open_loader};
pub use stack::frames_above;
pub use stderr::write_to_stderr;
pub use tap::tap_driver;

/// Gives an export the version that programs ask for. The linker lets rustc's own list of exports
/// overrule the version script, but not this.
macro_rules! version_export {
    ($name:ident, $origin:ident) => {
        std::arch::global_asm!(
            concat!(".symver ", stringify!($name), ", ", stringify!($name), "@@@OPENCL_{}.{}"),
            const cltape_format::api::Origin::$origin.symbol_version.0,
            const cltape_format::api::Origin::$origin.symbol_version.1,
        );
    };
}
pub(crate) use version_export;

/// Whether every byte can be read, found out without a fault.
pub fn is_readable(range: Range<u64>) -> bool {
    // SAFETY: it is the calling thread's `errno`, which the program may be about to read.
    unsafe {
        let errno = *libc::__errno_location();
        let is_readable = probe(range);
        *libc::__errno_location() = errno;
        is_readable
    }
}

fn probe(range: Range<u64>) -> bool {
    if range.start < PAGE {
        return false;
    }
    let first = range.start - range.start % PAGE;
    let last = range.end.saturating_sub(1).max(first);
    let last = last - last % PAGE;
    // A wild size is refused by its last page, before all the memory up to there is touched.
    is_page_readable(last)
        && (first == last
            || populate(first, last - first).is_ok()
            || (first..last).step_by(PAGE as usize).all(is_page_readable))
}

/// Faults pages in, and reports those that it cannot. It also fails on kernels before 5.14 and on
/// device memory.
fn populate(start: u64, len: u64) -> io::Result<()> {
    // SAFETY: this advice changes no contents.
    let status = unsafe { libc::madvise(start as _, len as usize, libc::MADV_POPULATE_READ) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn is_page_readable(page: u64) -> bool {
    match populate(page, PAGE) {
        Ok(()) => true,
        Err(error) => error.raw_os_error() != Some(libc::ENOMEM) && can_kernel_read(page),
    }
}

/// It works on any memory, but valgrind reports the bytes that it reads.
fn can_kernel_read(page: u64) -> bool {
    const NO_SUCH_OPERATION: c_int = -1;
    const KERNEL_SIGNAL_SET: usize = 8;
    // SAFETY: the kernel reads the set before it looks at the operation, and then refuses that.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, NO_SUCH_OPERATION, page, 0, KERNEL_SIGNAL_SET)
    };
    io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

pub fn thread_id() -> u64 {
    // SAFETY: it takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

/// The threads that `start` makes get none of the program's signals.
pub fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    let before = cltape_system::SignalSet::all().block();
    let started = start();
    before.set_as_mask();
    started
}

/// Its id is the process's.
pub fn main_thread() -> Option<u64> {
    None
}

/// Runs when the shim is loaded. That is in every process of a run, so the loader can wait.
pub fn settle_in(on_fork_in_child: unsafe extern "C" fn(), _open_loader: fn()) {
    stderr::remember_stderr();
    // SAFETY: the shim is never unloaded, so the handler stays valid.
    unsafe { libc::pthread_atfork(None, None, Some(on_fork_in_child)) };
}

/// Whether this copy of the shim is the one to record. Here all ways lead to one file.
pub fn claim_process() -> bool {
    true
}

/// A program's text, such as its build options.
pub fn decode(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}

/// Where to look for the `cltape` binary.
pub fn helper_folders() -> Vec<PathBuf> {
    let shim = library_at(helper_folders as *const c_void);
    Vec::from_iter(shim.and_then(|shim| Some(shim.parent()?.to_owned())))
}

/// Runs `handler` when the process exits in order.
pub fn at_process_exit(handler: fn(End)) {
    unsafe extern "C" {
        fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn run(status: c_int, handler: *mut c_void) {
        let end = End { exit_code: Some(status & 0xff), ..End::default() };
        // SAFETY: it is the pointer given below.
        unsafe { std::mem::transmute::<*mut c_void, fn(End)>(handler)(end) };
    }
    // SAFETY: the shim is never unloaded, so both functions stay valid.
    unsafe { on_exit(run, handler as *mut c_void) };
}

/// Runs `handler` when the calling thread ends. It may be set again from a later destructor.
pub fn at_thread_exit(handler: fn()) {
    extern "C" fn run(handler: *mut c_void) {
        // SAFETY: it is the pointer given below.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(handler)() };
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is a valid place for the result, and the shim is never unloaded.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(run)) } == 0).then_some(key)
    });
    if let Some(key) = *key {
        // SAFETY: the key was created above.
        unsafe { libc::pthread_setspecific(key, handler as *const c_void) };
    }
}
