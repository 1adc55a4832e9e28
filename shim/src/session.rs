//! One process's part in a recording.

use std::fmt::Display;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::Instant;

use cltape_format::facts::End;
use cltape_format::layout::Layout;
use cltape_format::record::{Fact, Note};
use cltape_format::write::{Blocks, Lane, Notes, Opener, Ring, TraceFile};
use cltape_format::{Data, Stop};
use cltape_settings::{KEEP_LAST, MAX_SIZE, OUTPUT, expand_output};
use cltape_system::locks::{Abandoned, lock};

use crate::callers::{self, NotedStacks};
use crate::commands::{self, Commands, Effort};
use crate::complaints::report_loss;
use crate::devices::KnownDevices;
use crate::emulation::Emulation;
use crate::handles::Handles;
use crate::imports::Imports;
use crate::keep_last::KeepLast;
use crate::printing::Printing;
use crate::route::Route;
use crate::settings::{self, Settings};
use crate::thread::{self, Inside, LANE};
use crate::timing::TimedEvents;
use crate::uploads::{self, Uploads};
use crate::usage::MemorySampling;
use crate::{memory, process, sys};

/// It starts at the process's first call and never ends. Any thread may use it.
pub struct Session {
    pub settings: &'static Settings,
    pub began: Instant,
    pub handles: Handles,
    pub devices: KnownDevices,
    pub commands: Mutex<Commands>,
    pub effort: Effort,
    pub imports: Imports,
    pub timers: TimedEvents,
    pub emulation: Option<Emulation>,
    pub callers: Mutex<NotedStacks>,
    pub usage: MemorySampling,
    pub printing: Printing,
    pub uploads: Uploads,
    pub keep_last: Option<KeepLast>,
    /// Its number in the trace.
    pub process: u32,
    file: Arc<TraceFile>,
    notes: Mutex<Notes>,
    /// In a ring, for the notes that outlast a segment.
    lasting_notes: Option<Mutex<Notes>>,
    blocks: Blocks,
    /// The lanes of threads that have ended.
    idle_lanes: Mutex<Vec<&'static mut Lane>>,
    exit_monitor: Option<sys::MonitorLink>,
    stopped: AtomicBool,
}

type Slot = OnceLock<Option<Session>>;

/// A forked child gets a new slot, since another thread may have been filling the old one.
static CURRENT: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());
static PARENT: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());

fn session_in(slot: &AtomicPtr<Slot>) -> Option<&'static Session> {
    // SAFETY: slots are leaked, so the pointer is null or valid for good.
    unsafe { slot.load(Ordering::Acquire).as_ref() }?.get()?.as_ref()
}

/// The session, if one has started and is still recording.
#[inline(always)]
pub fn current() -> Option<&'static Session> {
    session_in(&CURRENT).filter(|session| !session.stopped.load(Ordering::Relaxed))
}

/// The same, but the first call starts it.
#[inline(always)]
pub fn for_call(route: Route) -> Option<&'static Session> {
    current().or_else(|| start_once(route))
}

#[cold]
fn start_once(route: Route) -> Option<&'static Session> {
    if CURRENT.load(Ordering::Acquire).is_null() {
        let fresh = Box::into_raw(Box::default());
        CURRENT.compare_exchange(ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire).ok();
    }
    // SAFETY: as in `session_in`.
    let slot = unsafe { CURRENT.load(Ordering::Acquire).as_ref() }?;
    let start = || sys::claim_process().then(|| Session::start(route).map_err(report_loss).ok())?;
    slot.get_or_init(|| panic::catch_unwind(start).ok().flatten());
    current()
}

/// Runs in a forked child, where only async-signal-safe work is allowed.
pub extern "C" fn forget_parent() {
    thread::forget_parent();
    uploads::forget_borrower();
    // Its stacks get numbers of their own, and it must not free anything.
    std::mem::forget(callers::take_known());
    if let Some(parent) = session_in(&CURRENT) {
        parent.stopped.store(true, Ordering::Relaxed);
        parent.exit_monitor.iter().for_each(sys::MonitorLink::close_in_child);
        PARENT.store(CURRENT.load(Ordering::Relaxed), Ordering::Release);
    }
    CURRENT.store(ptr::null_mut(), Ordering::Release);
}

fn record_exit(end: End) {
    let _inside = thread::enter(Inside::OwnCall);
    if let Some(session) = current() {
        session.guarded(|| commands::before_process_exit(session));
    }
    let Some(session) = session_in(&CURRENT) else { return };
    session.have_memory_sampled();
    // No call is lost where this fails, and `record` writes the end down too.
    panic::catch_unwind(AssertUnwindSafe(|| session.note_end(end))).ok();
}

fn retire_lane() {
    drop(callers::take_known());
    if let Some((session, lane)) = current().zip(LANE.take()) {
        lock(&session.idle_lanes).push(lane);
    }
}

impl Session {
    /// The error says why the process is not recorded.
    fn start(route: Route) -> Result<Self, String> {
        let settings = settings::get();
        let Some(output) = &settings.output else {
            return Err(format!("not recording: set {OUTPUT} to the trace's path"));
        };
        let max_size = settings.max_size.transpose();
        let max_size = max_size.map_err(|error| format!("not recording: {MAX_SIZE}: {error}"))?;
        let kept = settings.keep_last.transpose();
        let kept = kept.map_err(|error| format!("not recording: {KEEP_LAST}: {error}"))?;
        let facts = process::describe(route);
        let path = expand_output(output, &facts.host, facts.pid);
        let monitor = settings.exit_monitor.as_deref();
        let opener = if monitor.is_some() { Opener::Supervised } else { Opener::ByHand };
        let refusal = |error: &dyn Display| format!("not recording to {}: {error}", path.display());
        let file = TraceFile::open_as(opener, &path, settings.run).map_err(|it| refusal(&it))?;
        kept.map_or(Ok(()), |bytes| file.keep_last(bytes)).map_err(|it| refusal(&it))?;
        max_size.into_iter().for_each(|bytes| file.limit_size(bytes));
        if settings.sync {
            file.sync_name().ok();
        }
        let process = file.add_process();
        let joined = file.ring().map_or(Ok(()), |ring| ring.join(process));
        let lasting_notes = || Mutex::new(Notes::lasting(Arc::clone(&file), process));
        let session = Self {
            settings,
            began: Instant::now(),
            handles: Handles::default(),
            devices: KnownDevices::default(),
            commands: Mutex::default(),
            effort: Effort::default(),
            imports: Imports::default(),
            timers: TimedEvents::default(),
            emulation: settings.emulate.as_deref().and_then(Emulation::start),
            callers: Mutex::default(),
            usage: MemorySampling::default(),
            printing: Printing::default(),
            uploads: Uploads::default(),
            keep_last: file.ring().map(|ring| KeepLast::new(facts.clone(), ring)),
            notes: Mutex::new(Notes::of_process(Arc::clone(&file), process)),
            lasting_notes: file.ring().map(|_| lasting_notes()),
            blocks: Blocks::new(Arc::clone(&file), process),
            idle_lanes: Mutex::default(),
            exit_monitor: monitor.and_then(|name| sys::MonitorLink::join(name, process, &path)),
            stopped: AtomicBool::new(false),
            file,
            process,
        };
        session.check(joined);
        session.note(Fact::Process(facts));
        if let Some(parent) = session_in(&PARENT) {
            session.devices.inherit(&parent.devices, &session);
        }
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(|| sys::at_process_exit(record_exit));
        Ok(session)
    }

    /// Writes to the calling thread's lane. `None` once recording has stopped.
    #[inline(always)]
    pub fn write<T>(&self, write: impl FnOnce(&mut Lane) -> io::Result<T>) -> Option<T> {
        if self.stopped.load(Ordering::Relaxed) {
            return None;
        }
        let lane = LANE.take().or_else(|| self.check(self.lane_for_thread()))?;
        let is_stale = self.keep_last.is_some() && lane.is_of_older_segment();
        let written = if is_stale { self.renew(lane) } else { Ok(()) }.and_then(|()| write(lane));
        LANE.set(Some(lane));
        self.check(written)
    }

    #[cold]
    fn renew(&self, lane: &mut Lane) -> io::Result<()> {
        *lane = Lane::new(Arc::clone(&self.file), self.process);
        lane.thread(sys::thread_id())
    }

    pub fn note(&self, fact: Fact) {
        // These come by the thousand, some under the lock of the commands, and make no object.
        let is_about_commands = matches!(
            fact,
            Fact::Done(_) | Fact::Refill(_) | Fact::Stored(_) | Fact::Seen(_) | Fact::Timing(_)
        );
        if let Some(keep_last) = self.keep_last.as_ref().filter(|_| !is_about_commands) {
            lock(&keep_last.past).learn(&fact, self.file.now());
        }
        self.write(|lane| lane.fact(&fact));
    }

    /// The end is noted even where recording has stopped.
    fn note_end(&self, end: End) -> Option<()> {
        self.write(|lane| lane.fact(&Fact::End(end))).or_else(|| {
            let mut lane = Lane::for_end(Arc::clone(&self.file), self.process).ok()?;
            lane.thread(sys::thread_id()).and_then(|()| lane.fact(&Fact::End(end))).ok()
        })
    }

    pub fn add_note(&self, note: &Note) {
        if !self.stopped.load(Ordering::Relaxed) {
            let is_lasting = matches!(note, Note::Module(_) | Note::Stack(_));
            let notes = self.lasting_notes.as_ref().filter(|_| is_lasting).unwrap_or(&self.notes);
            self.check(lock(notes).write(note));
        }
    }

    #[inline(always)]
    pub fn ring(&self) -> Option<Ring<'_>> {
        self.file.ring()
    }

    /// Begins a segment of the ring, with its state. No other thread may be in the shim.
    pub fn begin_segment(&self) {
        self.ring().into_iter().for_each(Ring::begin_segment);
        self.blocks.begin_segment();
        *lock(&self.notes) = Notes::of_process(Arc::clone(&self.file), self.process);
        lock(&self.idle_lanes).drain(..).for_each(|lane| {
            // SAFETY: it was leaked from a box, and no thread has it.
            drop(unsafe { Box::from_raw(lane) });
        });
        self.printing.begin_again(self);
    }

    pub fn state_lane(&self, number: Option<u32>) -> Lane {
        Lane::for_state(Arc::clone(&self.file), self.process, number)
    }

    /// Takes the lane of a thread with open calls into the present segment.
    #[cold]
    pub fn resume_lane(&self) {
        if let Some(lane) = LANE.take().or_else(uploads::take_lane_back) {
            lane.resume();
            LANE.set(Some(lane));
        }
    }

    /// Returns the bytes that the state has in common with the segment before.
    pub fn end_state(&self, is_complete: bool, has_contents: bool) -> u64 {
        let unchanged = self.blocks.forget_older();
        if let Some(ring) = self.ring().filter(|_| is_complete) {
            self.check(ring.mark_start(has_contents));
        }
        unchanged
    }

    /// Returns when `record` has sampled the memory in use, or is late.
    pub fn have_memory_sampled(&self) {
        self.exit_monitor.iter().for_each(sys::MonitorLink::ask_for_sample);
    }

    /// The folder that the trace is in.
    pub fn folder(&self) -> Option<PathBuf> {
        Some(self.file.path().canonicalize().ok()?.parent()?.to_owned())
    }

    /// Stores code, or a long answer.
    pub fn store(&self, bytes: &[u8]) -> Option<Data> {
        let data = self.store_again(bytes)?;
        self.keep_last.iter().for_each(|it| lock(&it.past).add_code(&data, bytes));
        Some(data)
    }

    pub fn store_again(&self, bytes: &[u8]) -> Option<Data> {
        self.check(self.blocks.store([bytes]))
    }

    pub fn has_stored(&self, data: &Data) -> Option<bool> {
        self.check(self.blocks.has(data))
    }

    /// Stores contents. A full ring goes on without them, until its next snapshot.
    pub fn store_runs<'a>(&self, runs: impl IntoIterator<Item = &'a [u8]>) -> Option<Data> {
        let (data, is_whole) = self.check(self.blocks.store_contents(runs))?;
        self.keep_last.iter().filter(|_| !is_whole).for_each(KeepLast::note_lost_contents);
        Some(data)
    }

    /// The same for a snapshot, which needs all or nothing.
    pub fn store_whole(&self, bytes: &[u8]) -> Option<Data> {
        let (data, is_whole) = self.check(self.blocks.store_contents([bytes]))?;
        is_whole.then_some(data)
    }

    /// Stores the contents of a buffer or an image, from the program's memory. `None` where they
    /// cannot be read, or are not wanted.
    ///
    /// # Safety
    /// As for all of [`memory`].
    pub unsafe fn store_contents(&self, layout: Layout) -> Option<Data> {
        // SAFETY: passed on to the caller.
        let runs = (!self.settings.no_data).then(|| unsafe { memory::runs(layout) })??;
        self.store_runs(runs)
    }

    /// With `--sync`, puts all that was written on the disk.
    pub fn sync(&self) {
        if self.settings.sync {
            self.check(self.file.sync());
        }
    }

    /// Runs the shim's own work, so that a panic in it ends the recording and not the program.
    #[inline(always)]
    pub fn guarded<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        self.check(result.map_err(|cause| {
            io::Error::other(if cause.is::<Abandoned>() {
                "its exit has killed a thread in the middle of a call"
            } else {
                "a bug in cltape"
            })
        }))
    }

    #[cold]
    fn lane_for_thread(&self) -> io::Result<&'static mut Lane> {
        if let Some(lane) = uploads::take_lane_back() {
            return Ok(lane);
        }
        let idle = lock(&self.idle_lanes).pop();
        let new = || Box::leak(Box::new(Lane::new(Arc::clone(&self.file), self.process)));
        let lane = idle.unwrap_or_else(new);
        if lane.is_of_older_segment() { self.renew(lane) } else { lane.thread(sys::thread_id()) }?;
        sys::at_thread_exit(retire_lane);
        Ok(lane)
    }

    /// An error stops the recording.
    #[inline(always)]
    pub fn check<T>(&self, result: io::Result<T>) -> Option<T> {
        result.map_err(|error| self.stop(&error)).ok()
    }

    #[cold]
    fn stop(&self, error: &io::Error) {
        self.stopped.store(true, Ordering::Relaxed);
        let reason = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Stop::DiskFull,
            io::ErrorKind::FileTooLarge => Stop::SizeLimit,
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => Stop::OutOfReach,
            _ => Stop::Fault,
        };
        if self.file.mark_stopped(reason) {
            let path = self.file.path().display();
            let advice = match reason {
                Stop::DiskFull | Stop::SizeLimit if self.keep_last.is_none() => {
                    "; --keep-last SIZE keeps the end of a long run instead"
                }
                _ => "",
            };
            report_loss(format_args!(
                "recording to {path} stopped, and the program runs on: {error}{advice}"
            ));
        }
    }
}
