//! Tells `record` of this process, so that it can write down how the process ends.

use std::ffi::OsStr;
use std::fs::File;
use std::io::IoSlice;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cltape_format::sys::{file_identity, out_of_the_way};
use rustix::net::{
    self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix,
    SocketFlags, SocketType,
};
use rustix::process::{PidfdFlags, getpid, pidfd_open};

/// The connection, which `record` sees closed when the process dies or becomes another program.
pub struct Witness {
    /// Not closed by dropping: the number may be one of the program's files by then.
    socket: ManuallyDrop<File>,
    identity: (u64, u64),
}

impl Witness {
    /// Never waits. Without a witness, only an orderly exit is recorded.
    pub fn call(name: &OsStr, process: u32, trace: &Path) -> Option<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
        net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()?).ok()?;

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

        let socket = File::from(out_of_the_way(socket));
        let identity = file_identity(&socket.metadata().ok()?);
        Some(Self { socket: ManuallyDrop::new(socket), identity })
    }

    /// Closes a forked child's copy, which would hide the parent's end.
    pub fn hang_up(&self) {
        if self.socket.metadata().is_ok_and(|now| file_identity(&now) == self.identity) {
            // SAFETY: the descriptor is still the socket's, and the child never uses it.
            unsafe { libc::close(self.socket.as_raw_fd()) };
        }
    }
}
