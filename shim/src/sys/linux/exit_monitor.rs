//! Tells `record` of this process, so that it can write down how the process ends, and
//! sample its memory.

use std::ffi::OsStr;
use std::fs::File;
use std::io::IoSlice;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use cltape_system::{FileState, out_of_the_way, plug_standard_streams};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::{PidfdFlags, getpid, pidfd_open};

/// The longest that a sample holds the program up.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// The connection, which `record` sees closed when the process dies or becomes another program.
pub struct MonitorLink {
    /// Not closed by dropping: the number may be one of the program's files by then.
    socket: ManuallyDrop<File>,
    identity: (u64, u64),
    /// Whether the answer to a request for a sample is yet to come.
    is_late: Mutex<bool>,
}

impl MonitorLink {
    /// Never waits. Without a monitor, only an orderly exit is recorded.
    pub fn join(name: &OsStr, process: u32, trace: &Path) -> Option<Self> {
        let socket = connect(name)?;
        let pidfd = pidfd_open(getpid(), PidfdFlags::empty()).ok();
        let descriptors = pidfd.as_ref().map(AsFd::as_fd);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        if descriptors.is_some() {
            attached.push(SendAncillaryMessage::ScmRights(descriptors.as_slice()));
        }
        let message = [&process.to_le_bytes(), trace.as_os_str().as_bytes()].concat();
        net::sendmsg(&socket, &[IoSlice::new(&message)], &mut attached, SendFlags::NOSIGNAL)
            .ok()?;

        let socket = File::from(socket);
        let identity = FileState::of(&socket).ok()?.identity;
        Some(Self { socket: ManuallyDrop::new(socket), identity, is_late: Mutex::default() })
    }

    /// Hands `record` a line to print. Returns whether it was there to take it.
    pub fn tell(name: &OsStr, kind: u32, text: &str) -> bool {
        let message = [&kind.to_le_bytes(), text.as_bytes()].concat();
        connect(name).is_some_and(|socket| net::send(socket, &message, SendFlags::NOSIGNAL).is_ok())
    }

    /// Waits for the answer, unless another thread does so or the last one is still missing.
    pub fn ask_for_sample(&self) {
        let Some(mut is_late) = self.is_late.try_lock().ok().filter(|_| self.is_open()) else {
            return;
        };
        let socket = self.socket.as_fd();
        let take_answer = || net::recv(socket, &mut [0], RecvFlags::DONTWAIT).is_ok();
        if *is_late && !take_answer() {
            return;
        }
        *is_late = net::send(socket, &[0], SendFlags::NOSIGNAL).is_ok() && {
            poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&PATIENCE)).ok();
            !take_answer()
        };
    }

    /// Closes a forked child's copy, which would hide the parent's end.
    pub fn close_in_child(&self) {
        if self.is_open() {
            // SAFETY: the descriptor is still the socket's, and the child never uses it.
            unsafe { rustix::io::close(self.socket.as_raw_fd()) };
        }
    }

    /// The program may have closed the descriptor, and reused its number.
    fn is_open(&self) -> bool {
        FileState::if_still(&self.socket, self.identity).is_some()
    }
}

fn connect(name: &OsStr) -> Option<OwnedFd> {
    let (flags, _plugs) = (SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, plug_standard_streams());
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    let socket = out_of_the_way(socket);
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()?).ok()?;
    Some(socket)
}
