//! `--keep-last`: when to take the snapshots that let a ring drop what is older.
//!
//! A snapshot comes before a call, at a moment when the device has nothing to do. Where none comes
//! in time, new calls are held until the queues have run empty. Where that fails too, it holds the
//! objects without their contents, so that the last calls are still kept.

mod device_memory;
mod gate;
mod open_call;
mod outline;
mod past;
mod snapshot;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use cltape_format::api::{Action, Function, Work};
use cltape_format::facts::{self, MissingContents};
use cltape_format::write::{Ring, RingRoom};
use cltape_format::{Outcome, Return};
use cltape_system::locks::lock;
use cltape_system::retry;

use crate::commands::Touched;
use crate::complaints::complain;
use crate::intercept::Call;
use crate::route::Route;
use crate::session::Session;
use device_memory::DeviceMemory;
use gate::{Closed, Gate, Hold, NAP, Pass};
pub use open_call::OpenCall;
use outline::Outline;
pub use past::Past;

/// Waits that end without a snapshot may take this long, and a share of the run.
const FREE_TIME: Duration = Duration::from_secs(2);
const SHARE_OF_RUN: u32 = 20;

/// What an idle queue may take to show that it is, even when no time is left. Where the program
/// knows it, there is no doubt.
const IDLE_QUEUE: Duration = Duration::from_millis(1);
const KNOWN_IDLE_QUEUE: Duration = Duration::from_secs(10);

/// No snapshot follows another by fewer bytes of trace.
const LEAST_SEGMENT: u64 = 32 << 10;

#[derive(Default)]
pub struct KeepLast {
    pub past: Mutex<Past>,
    process: facts::Process,
    gate: Gate,
    schedule: Mutex<Schedule>,
    /// The bytes of the memory that is alive, and those that the last snapshot need not write again.
    live: AtomicU64,
    unchanged: AtomicU64,
    /// Whether contents have found no room since the last snapshot.
    has_lost: AtomicBool,
    /// Whether that one lacks its contents only because the device was busy.
    owes_contents: AtomicBool,
    is_too_small: AtomicBool,
}

#[derive(Default)]
struct Schedule {
    wasted: Duration,
    /// After a failure, how far the segment must grow before the next wait, and the next attempt.
    next_wait: u64,
    next_attempt: u64,
    lacks_contents: bool,
    /// The remarks that have been made.
    said: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// The program's next idle moment will do.
    Due,
    /// The queues are waited for, since a program may never know its device to be idle.
    Overdue,
    /// There is no room left.
    Urgent,
}

impl Urgency {
    /// A snapshot may cost the calls before it. So it comes before new work where it can, and not
    /// before the reads and releases that end a run.
    fn needed_before(action: Action) -> Self {
        match action {
            Action::Release | Action::Free => Self::Urgent,
            Action::Enqueue(Work::Copy(from, to)) if to.is_host() && !from.is_host() => {
                Self::Overdue
            }
            Action::Enqueue(_) => Self::Due,
            _ => Self::Overdue,
        }
    }
}

impl KeepLast {
    pub fn new(process: facts::Process, ring: Ring<'_>) -> Self {
        Self { past: Mutex::new(Past::new(ring.size)), process, ..Self::default() }
    }

    /// Comes before all else in a call, which lasts as long as the pass.
    #[inline(never)]
    pub fn before_call(&self, session: &Session, route: Route, function: Function) -> Pass<'_> {
        let is_enqueue = matches!(function.spec().action, Action::Enqueue(_));
        if (gate::is_outside() || is_enqueue && gate::is_in_callback())
            && let Some(ring) = session.ring()
            && let Some(urgency) = self.urgency(ring.room())
            && urgency >= Urgency::needed_before(function.spec().action)
        {
            session.guarded(|| self.consider(session, route, ring, urgency, is_enqueue));
        }
        self.pass(session, false)
    }

    pub fn before_callback(&self, session: &Session) -> Pass<'_> {
        self.pass(session, true)
    }

    fn pass(&self, session: &Session, is_callback: bool) -> Pass<'_> {
        let pass = self.gate.pass(is_callback);
        if pass.comes_back() {
            session.guarded(|| session.resume_lane());
        }
        pass
    }

    /// Keeps snapshots off for a thread that works for the calling one, which must have a pass.
    pub fn hold(&self) -> Hold<'_> {
        self.gate.hold()
    }

    /// Runs the driver's or the program's code, beside which other threads may take snapshots.
    pub fn while_open<T>(
        &self,
        session: &Session,
        call: Option<OpenCall>,
        run: impl FnOnce() -> T,
    ) -> T {
        let segment = || session.ring().map(Ring::segment);
        let (before, away) = (segment(), call.and_then(|call| self.gate.leave(call)));
        let result = run();
        drop(away);
        if segment() != before {
            session.guarded(|| session.resume_lane());
        }
        result
    }

    /// Follows a call that has returned this word.
    pub fn after_call(&self, call: &Call<'_>, result: u64, returned: &Return) {
        let (session, Some(id)) = (call.session, call.id) else { return };
        let is_enqueue = matches!(call.action(), Action::Enqueue(_));
        let queue = if is_enqueue { call.queue() } else { 0 };
        let targets = if is_enqueue { call.targets() } else { Vec::new() };
        for mem in targets.iter().filter_map(Touched::mem) {
            mem.storage.last_queue.store(queue, Relaxed);
        }
        if !past::may_matter(call.args(), returned) {
            return;
        }
        let outcome = Outcome::Returned { time: id.1, value: returned.clone() };
        let (function, values, stack) = (call.function, call.values.to_vec(), call.stack);
        let made = cltape_format::Call { number: 0, id, function, values, outcome, stack };
        let mut past = lock(&self.past);
        past.follow(session, made, result, session.handles.id(queue));
        let live = past.live_bytes;
        drop(past);
        self.live.store(live, Relaxed);
        if let Some(Ring { size, .. }) = session.ring()
            && live > size
            && !session.settings.no_data
            && !self.is_too_small.swap(true, Relaxed)
        {
            complain(format_args!(
                "the live memory alone ({live} bytes) exceeds --keep-last ({size} bytes), so the \
                 trace may hold the last calls without their data, and not replay; give it three \
                 times the live memory, or add --no-data"
            ));
        }
    }

    pub fn note_lost_contents(&self) {
        if !self.has_lost.swap(true, Relaxed) {
            let mut schedule = lock(&self.schedule);
            (schedule.next_wait, schedule.next_attempt) = (0, 0);
            schedule.say(
                "--keep-last has no room for all the data between two snapshots; a trace that \
                 lacks some of it cannot be replayed",
            );
        }
    }

    /// A snapshot is due when the segment has taken half of the room that the next one leaves it.
    fn urgency(&self, RingRoom { spare, recent, living }: RingRoom) -> Option<Urgency> {
        if recent >= LEAST_SEGMENT && (spare == 0 || self.has_lost.load(Relaxed)) {
            return Some(Urgency::Urgent);
        }
        let changing = self.live.load(Relaxed).saturating_sub(self.unchanged.load(Relaxed));
        let next = changing.saturating_mul(living);
        // One that cannot fit beside the last will take its place.
        let left = if next > (spare + recent) / 4 * 3 { spare } else { spare.saturating_sub(next) };
        match recent.saturating_mul(living) {
            _ if recent < LEAST_SEGMENT => None,
            taken if taken >= 3 * left => Some(Urgency::Overdue),
            taken if taken >= left || self.owes_contents.load(Relaxed) => Some(Urgency::Due),
            _ => None,
        }
    }

    fn consider(
        &self,
        session: &Session,
        route: Route,
        ring: Ring<'_>,
        urgency: Urgency,
        is_enqueue: bool,
    ) {
        let (segment, recent) = (ring.segment(), ring.room().recent);
        let is_idle = || lock(&session.commands).is_idle();
        let (time_left, may_wait, lacks_contents) = match &*lock(&self.schedule) {
            schedule if recent < schedule.next_attempt => return,
            it => (it.time_left(session.began), recent >= it.next_wait, it.lacks_contents),
        };
        let patience = (time_left / 2).max(IDLE_QUEUE);
        // The trace grows at an upload, just after which a device is the least likely to be idle.
        let may_ask = may_wait || is_enqueue && time_left > FREE_TIME / 2;
        let gives_up = |missing| match missing {
            MissingContents::NoRoom => true,
            MissingContents::Busy if !lacks_contents => urgency == Urgency::Urgent,
            _ => urgency >= Urgency::Overdue,
        };
        // A driver may run nothing until a callback returns, so no wait there is sure to end.
        let (began, in_callback) = (Instant::now(), gate::is_in_callback());
        if !session.settings.no_data && !is_idle() {
            // Threads that work side by side are never idle together by chance. So one whose own
            // commands are done lets the others finish theirs, before it gives the device more.
            let waits = may_wait
                && is_enqueue
                && !in_callback
                && !lock(&session.commands).has_own_commands();
            if waits {
                retry(patience, NAP, || is_idle() || ring.segment() != segment, |is_over| !is_over);
            }
            if !may_ask || ring.segment() != segment {
                return;
            }
            if urgency == Urgency::Due && !is_idle() {
                if waits {
                    self.postpone(ring, began, false);
                }
                return;
            }
        }
        let Some(closed) = self.gate.close().filter(|_| ring.segment() == segment) else { return };
        let Some(open) = closed.await_calls(patience) else {
            return self.postpone(ring, began, true);
        };
        let outline = lock(&self.past).outline(&open);
        let missing = match self.take_with_contents(session, route, &closed, &outline, patience) {
            Ok(()) => None,
            Err(missing) if gives_up(missing) => {
                self.take_without_contents(session, &outline, missing);
                Some(missing)
            }
            Err(missing) => {
                let even_if_idle = in_callback || missing != MissingContents::Busy;
                return self.postpone(ring, began, even_if_idle);
            }
        };
        self.has_lost.store(false, Relaxed);
        self.owes_contents.store(missing == Some(MissingContents::Busy), Relaxed);
        let mut schedule = lock(&self.schedule);
        (schedule.next_wait, schedule.next_attempt) = (0, 0);
        schedule.lacks_contents = missing.is_some();
        if let Some(missing) = missing {
            schedule.wasted += began.elapsed();
            schedule.say(&format!(
                "a snapshot for --keep-last lacks the memory's contents, as {missing}; a trace that \
                 starts there can be analyzed, but not replayed"
            ));
        }
    }

    fn take_with_contents(
        &self,
        session: &Session,
        route: Route,
        closed: &Closed<'_>,
        outline: &Outline,
        patience: Duration,
    ) -> Result<(), MissingContents> {
        if session.settings.no_data {
            return self.take(session, outline, None, None);
        }
        if session.ring().is_some_and(|ring| outline.bytes() > ring.size) {
            return Err(MissingContents::NoRoom);
        }
        let patience = match &*lock(&session.commands) {
            _ if outline.is_in_use => return Err(MissingContents::Busy),
            commands if commands.is_idle() && !closed.is_in_callback() => KNOWN_IDLE_QUEUE,
            commands if commands.may_be_idle(&outline.released_queues) => patience,
            _ => return Err(MissingContents::Busy),
        };
        // SAFETY: no call can begin, and no open one ends an object, so the outline's objects stay
        // alive.
        let mut memory = unsafe { DeviceMemory::new(session, route, closed, outline) };
        memory.check(patience)?;
        match self.take(session, outline, Some(&mut memory), None) {
            Err(missing @ MissingContents::NoRoom) => {
                lock(&self.schedule).say(
                    "--keep-last has no room for two snapshots, so each drops all older calls \
                     first; give it three times the live memory",
                );
                self.take_without_contents(session, outline, missing);
                self.take(session, outline, Some(&mut memory), None)
            }
            other => other,
        }
    }

    /// It fails only where recording stops.
    fn take_without_contents(&self, session: &Session, outline: &Outline, why: MissingContents) {
        self.take(session, outline, None, Some(why)).ok();
    }

    fn take(
        &self,
        session: &Session,
        outline: &Outline,
        memory: Option<&mut DeviceMemory<'_>>,
        missing: Option<MissingContents>,
    ) -> Result<(), MissingContents> {
        session.begin_segment();
        if outline.open_calls.iter().any(OpenCall::is_own) {
            session.resume_lane();
        }
        let written = snapshot::write(session, &self.process, outline, memory, missing);
        self.unchanged.store(session.end_state(written.is_ok(), missing.is_none()), Relaxed);
        written
    }

    fn postpone(&self, ring: Ring<'_>, began: Instant, even_if_idle: bool) {
        let (RingRoom { spare, recent, .. }, mut schedule) = (ring.room(), lock(&self.schedule));
        schedule.wasted += began.elapsed();
        schedule.next_wait = recent + spare / 8 + 1;
        if even_if_idle {
            schedule.next_attempt = schedule.next_wait;
        }
    }
}

impl Schedule {
    fn time_left(&self, run_began: Instant) -> Duration {
        (FREE_TIME + run_began.elapsed() / SHARE_OF_RUN).saturating_sub(self.wasted)
    }

    fn say(&mut self, remark: &str) {
        if self.said.insert(remark.to_owned()) {
            complain(remark);
        }
    }
}
