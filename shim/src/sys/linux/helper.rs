//! Runs a helper program without the recorded program noticing a child.
//!
//! A child that has run `exec` always raises SIGCHLD and can be reaped by any `wait`. So the
//! helper's parent is a go-between that was cloned without an exit signal and never runs `exec`.

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::ptr;

use cltape_system::{SignalSet, out_of_the_way};
use rustix::fs::{MemfdFlags, memfd_create};

/// The helper is ended by its alarm after this many seconds.
const TIME_LIMIT: u32 = 60;

const STACK_SIZE: usize = 64 << 10;

/// The variables that the helper needs to find libclang. The others would load the shim into it.
const INHERITED: [&str; 4] = ["LD_LIBRARY_PATH", "LIBCLANG_PATH", "PATH", "TMPDIR"];

/// Both clones share the program's memory, so all that they need is made beforehand.
struct ExecArguments {
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    /// What become its standard input, output and error.
    streams: [c_int; 3],
    helper_stack: *mut c_void,
}

/// Runs `command` on `input`, and returns its output.
pub fn run_unnoticed(command: &[OsString], input: &[u8]) -> io::Result<Vec<u8>> {
    let stream =
        || io::Result::Ok(File::from(out_of_the_way(memfd_create("cltape", MemfdFlags::CLOEXEC)?)));
    let mut streams = [stream()?, stream()?, stream()?];
    cltape_system::check_size_limit(input.len() as u64)?;
    streams[0].write_all(input)?;
    streams[0].rewind()?;

    let variables = INHERITED.iter().filter_map(|name| {
        Some([name.into(), std::env::var_os(name)?].join(std::ffi::OsStr::new("=")))
    });
    let (arguments, variables) = (c_strings(command.iter().cloned())?, c_strings(variables)?);
    let pointers =
        |list: &[CString]| list.iter().map(|s| s.as_ptr()).chain([ptr::null()]).collect();
    let mut stacks = [(); 2].map(|()| vec![0_u128; STACK_SIZE / size_of::<u128>()]);
    let [own_stack, helper_stack] = stacks.each_mut().map(|s| s.as_mut_ptr_range().end.cast());
    let mut plan = ExecArguments {
        argv: pointers(&arguments),
        envp: pointers(&variables),
        streams: streams.each_ref().map(AsRawFd::as_raw_fd),
        helper_stack,
    };
    // SAFETY: the plan and the stacks outlive the clones, as this thread is suspended until the
    // go-between exits. Signals are blocked, so that no handler of the program runs in either.
    super::without_signals(|| unsafe {
        let flags = libc::CLONE_VM | libc::CLONE_VFORK;
        match libc::clone(go_between, own_stack, flags, (&raw mut plan).cast()) {
            -1 => Err(io::Error::last_os_error()),
            child => Ok(libc::waitpid(child, ptr::null_mut(), libc::__WCLONE)),
        }
    })?;
    let mut output = Vec::new();
    streams[1].rewind()?;
    streams[1].read_to_end(&mut output)?;
    Ok(output)
}

fn c_strings(texts: impl Iterator<Item = OsString>) -> io::Result<Vec<CString>> {
    texts.map(|text| Ok(CString::new(text.into_vec())?)).collect()
}

extern "C" fn go_between(plan: *mut c_void) -> c_int {
    // SAFETY: it is `run_unnoticed`'s plan, and only system calls are made.
    unsafe {
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let helper =
            libc::clone(become_helper, (*plan.cast::<ExecArguments>()).helper_stack, flags, plan);
        libc::syscall(libc::SYS_wait4, helper, 0, 0, 0);
    }
    0
}

extern "C" fn become_helper(plan: *mut c_void) -> c_int {
    // SAFETY: it is `run_unnoticed`'s plan, and only system calls are made. The signal handlers
    // are this process's own copy.
    unsafe {
        let plan = &*plan.cast::<ExecArguments>();
        for (target, stream) in plan.streams.into_iter().enumerate() {
            libc::dup2(stream, target as c_int);
        }
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        SignalSet::of([libc::SIGALRM]).unblock();
        libc::alarm(TIME_LIMIT);
        libc::execve(plan.argv[0], plan.argv.as_ptr(), plan.envp.as_ptr())
    }
}
