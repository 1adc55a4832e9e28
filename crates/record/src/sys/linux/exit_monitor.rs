//! Hears of each recorded process, writes down how it ends, and has its memory sampled.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cltape_format::RunId;
use cltape_format::facts::End;
use cltape_sampling::Sampler;
use cltape_settings::{LOSS, REMARK};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::sockopt::socket_peercred;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, recv, recvmsg, send,
};
use rustix::process::{Pid, Resource, Rlimit, geteuid, getrlimit, setrlimit};

use super::process;
use crate::monitor::{EndNote, ShimRemarks};

/// How often to look at a process whose end no descriptor would announce.
const POLL: Duration = Duration::from_millis(20);

/// Descriptors that are left for other uses than watching.
const RESERVE: u64 = 32;
/// A socket, a pidfd, and the trace for its end.
const DESCRIPTORS_EACH: u64 = 3;

pub struct ExitMonitor {
    listener: UnixListener,
    /// How many processes there are descriptors for. Any more are turned away.
    capacity: usize,
    /// Those that have connected, and are yet to say who they are.
    newcomers: Vec<(Pid, UnixStream)>,
    watched: HashMap<Pid, RecordedProcess>,
    sampler: Sampler,
    /// Set when the timeout strikes, which then is the cause of every end.
    pub timed_out: bool,
    pub remarks: ShimRemarks,
}

struct RecordedProcess {
    trace: PathBuf,
    end: EndNote,
    /// `None` once the process has closed its end.
    socket: Option<Arc<UnixStream>>,
    pidfd: Option<OwnedFd>,
}

/// The socket for an [`ExitMonitor`], with its name.
pub fn listen() -> io::Result<(String, UnixListener)> {
    let name = format!("cltape-{}", RunId::random());
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    listener.set_nonblocking(true)?;
    Ok((name, listener))
}

/// Takes all the descriptors it may, and returns how many. Call it once the program has inherited
/// the old limit.
pub fn raise_descriptor_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

impl ExitMonitor {
    /// Call it after the last fork, since it starts threads.
    pub fn start(listener: UnixListener, descriptors: u64, remark: fn(&str)) -> Self {
        Self {
            listener,
            capacity: (descriptors.saturating_sub(RESERVE) / DESCRIPTORS_EACH).max(1) as usize,
            newcomers: Vec::new(),
            watched: HashMap::new(),
            sampler: Sampler::start(),
            timed_out: false,
            remarks: ShimRemarks::new(remark),
        }
    }

    /// The recorded processes that have not ended.
    pub fn living(&self) -> impl Iterator<Item = Pid> {
        self.watched.keys().copied()
    }

    /// Sleeps until there may be something to [`Self::settle`], or `other` can be read.
    pub fn wait(&self, other: BorrowedFd<'_>, limit: Duration) -> io::Result<()> {
        let must_poll = self.watched.values().any(|watched| watched.sources().next().is_none());
        let limit = if must_poll { limit.min(POLL) } else { limit };
        let newcomers = self.newcomers.iter().map(|(_, socket)| socket.as_fd());
        let watched = self.watched.values().flat_map(RecordedProcess::sources);
        let own = [other, self.listener.as_fd()];
        readable(own.into_iter().chain(newcomers).chain(watched), limit).map(drop)
    }

    /// Records the ends that have come. `reaped` has the statuses that this process just took.
    pub fn settle(&mut self, reaped: &HashMap<Pid, i32>) -> io::Result<()> {
        loop {
            let has_backlog = self.admit();
            self.read_first_messages();
            for pid in self.changed()? {
                self.examine(pid, reaped.get(&pid).copied());
            }
            if !has_backlog {
                return Ok(());
            }
            if self.is_full() {
                self.listener.incoming().map_while(Result::ok).for_each(drop);
                return Ok(());
            }
        }
    }

    /// Records the timeout as the end of those that it could not kill.
    pub fn give_up(&mut self) {
        for (_, watched) in self.watched.drain() {
            watched.end.write(End::timed_out());
        }
    }

    fn is_full(&self) -> bool {
        self.newcomers.len() + self.watched.len() >= self.capacity
    }

    /// The processes that may have ended.
    fn changed(&self) -> io::Result<Vec<Pid>> {
        let sources = self.watched.values().flat_map(RecordedProcess::sources);
        let mut ready = readable(sources, Duration::ZERO)?.into_iter();
        let changed = self.watched.iter().filter(|(_, watched)| {
            let count = watched.sources().count();
            count == 0 || ready.by_ref().take(count).filter(|&is_ready| is_ready).count() > 0
        });
        Ok(changed.map(|(&pid, _)| pid).collect())
    }

    /// Returns whether it stopped for want of room.
    fn admit(&mut self) -> bool {
        while !self.is_full() {
            let Ok((socket, _)) = self.listener.accept() else { return false };
            // An abstract socket has no permissions, so anyone on the machine can connect.
            match socket_peercred(&socket) {
                Ok(peer) if peer.uid == geteuid() => self.newcomers.push((peer.pid, socket)),
                _ => {}
            }
        }
        true
    }

    fn read_first_messages(&mut self) {
        for (pid, socket) in std::mem::take(&mut self.newcomers) {
            match receive(&socket) {
                Ok((kind @ (REMARK | LOSS), text, _)) => self.remarks.add(kind, &text),
                Ok(message) => self.watch(pid, socket, message),
                Err(Errno::AGAIN) => self.newcomers.push((pid, socket)),
                Err(_) => {}
            }
        }
    }

    fn watch(&mut self, pid: Pid, socket: UnixStream, (number, path, pidfd): FirstMessage) {
        // A request for a sample may have come with the path.
        let without_request = path.strip_suffix(&[0]);
        let trace = PathBuf::from(OsStr::from_bytes(without_request.unwrap_or(&path)));
        let (end, socket) = (EndNote::reserve(&trace, number), Arc::new(socket));
        self.sampler.join(number_of(pid), number, trace.clone());
        if without_request.is_some() {
            sample_for(&socket, &self.sampler);
        }
        // One that connects again has run `exec`, and got this far before it was seen to.
        let watched = RecordedProcess { trace, end, socket: Some(socket), pidfd };
        if let Some(former) = self.watched.insert(pid, watched) {
            former.end.write(End { replaced: true, ..End::default() });
        }
    }

    fn examine(&mut self, pid: Pid, reaped: Option<i32>) {
        let Some(watched) = self.watched.get_mut(&pid) else { return };
        let has_closed = |socket: &mut Arc<_>| match recv(&**socket, &mut [0], RecvFlags::DONTWAIT)
        {
            Ok((1.., _)) => {
                sample_for(socket, &self.sampler);
                false
            }
            other => other != Err(Errno::AGAIN),
        };
        let is_hung_up = watched.socket.take_if(has_closed).is_some();
        let end = watched.find_end(pid, reaped).or_else(|| {
            let replaced = is_hung_up && process::lives_without(pid, &watched.trace);
            replaced.then_some(End { replaced, ..End::default() })
        });
        if let Some(end) = end {
            watched.end.write(End { timed_out: self.timed_out, ..end });
            self.watched.remove(&pid);
            self.sampler.leave(number_of(pid));
        }
    }
}

impl RecordedProcess {
    fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.socket.iter().map(AsFd::as_fd).chain(self.pidfd.iter().map(AsFd::as_fd))
    }

    /// `None` while the process lives.
    fn find_end(&self, pid: Pid, reaped: Option<i32>) -> Option<End> {
        let pidfd = self.pidfd.as_ref().map(AsFd::as_fd);
        let is_readable = |pidfd| readable([pidfd], Duration::ZERO).is_ok_and(|it| it == [true]);
        if pidfd.is_some_and(|pidfd| !is_readable(pidfd)) {
            return None;
        }
        let stat = cltape_process::stat_of(pid);
        let status = reaped
            .or_else(|| process::unreaped_status(stat.as_ref()?))
            .or_else(|| process::reaped_status(pidfd?));
        let is_gone = pidfd.is_some() || stat.is_none();
        status.map(process::end_of).or(is_gone.then(End::default))
    }
}

fn number_of(pid: Pid) -> u32 {
    pid.as_raw_nonzero().get().cast_unsigned()
}

/// Answers a process that has asked for a sample, once that is taken.
fn sample_for(socket: &Arc<UnixStream>, sampler: &Sampler) {
    let socket = Arc::clone(socket);
    sampler.sample_now(move || _ = send(&socket, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL));
}

/// A number, a text and perhaps a pidfd.
type FirstMessage = (u32, Vec<u8>, Option<OwnedFd>);

fn receive(socket: &UnixStream) -> Result<FirstMessage, Errno> {
    let mut message = [0; size_of::<u32>() + libc::PATH_MAX as usize];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut room);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let len = recvmsg(socket, &mut [IoSliceMut::new(&mut message)], &mut attached, flags)?.bytes;
    let (number, text) = message[..len].split_first_chunk().ok_or(Errno::PROTO)?;
    let pidfd = attached.drain().find_map(|attachment| match attachment {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((u32::from_le_bytes(*number), text.to_vec(), pidfd))
}

/// Waits until any of the sources can be read or has been closed, and says which.
fn readable<'a>(
    sources: impl IntoIterator<Item = BorrowedFd<'a>>,
    limit: Duration,
) -> io::Result<Vec<bool>> {
    let sources = sources.into_iter().map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
    let (mut sources, limit): (Vec<_>, _) = (sources.collect(), Timespec::try_from(limit).ok());
    rustix::io::retry_on_intr(|| poll(&mut sources, limit.as_ref()))?;
    Ok(sources.iter().map(|source| !source.revents().is_empty()).collect())
}
