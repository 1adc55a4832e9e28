//! A large upload that the program repeats, which is hashed while the driver transfers it.
//!
//! Its entry presumes that the bytes are those of the last time. A helper thread
//! borrows the caller's lane, and confirms or corrects that as soon as it knows: the call itself may
//! never return. The threads take no signal, and end before the call returns.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};

use cltape_format::layout::Layout;
use cltape_format::write::Lane;
use cltape_format::{BLOCK_SIZE, Data, Value};
use cltape_system::locks::lock;

use crate::keep_last::KeepLast;
use crate::session::Session;
use crate::thread::LANE;
use crate::{memory, sys};

/// Hashing less takes too little time to start threads for.
const LEAST_BYTES: u64 = 16 << 20;
const BLOCKS_IN_PIECE: usize = 16;
const LEAST_PIECES_FOR_THREAD: usize = 4;
/// These hash faster than a bus transfers, and more would only compete with it for the memory.
const MOST_THREADS_BESIDE_DRIVER: usize = 8;
const MOST_THREADS: usize = 16;
const STACK: usize = 256 << 10;
const REMEMBERED: usize = 64;
/// The blocks that are compared with the last time before the driver runs.
const SAMPLES: usize = 4;

thread_local! {
    /// The upload that has this thread's lane. Without a destructor, as in [`crate::thread`].
    static BORROWER: Cell<ManuallyDrop<Option<Borrower>>> =
        const { Cell::new(ManuallyDrop::new(None)) };
}

struct Borrower {
    job: Arc<Job>,
    helper: Option<JoinHandle<()>>,
}

#[derive(Default)]
pub struct Uploads {
    /// The sources of the latest large uploads, each with the bytes that it had.
    sources: Mutex<Vec<(Range<u64>, Data)>>,
    processors: OnceLock<usize>,
}

/// Dropping it ends the threads, since the program may free the bytes once its call has returned.
pub struct Upload(Arc<Job>);

struct Job {
    session: &'static Session,
    /// That of its pointer among the call's arguments.
    position: usize,
    source: Range<u64>,
    presumed: Data,
    hashing: Arc<Hashing>,
    lane: Mutex<Option<&'static mut Lane>>,
}

struct Hashing {
    pieces: Vec<(&'static [u8], OnceLock<Data>)>,
    next: AtomicUsize,
}

impl Uploads {
    /// Notes the bytes of an upload, which are stored.
    pub fn remember(&self, layout: Layout, data: &Data) {
        if let Some(source) = large_and_linear(layout) {
            self.remember_source(source, data.clone());
        }
    }

    fn remember_source(&self, source: Range<u64>, data: Data) {
        let mut sources = lock(&self.sources);
        sources.retain(|(known, _)| *known != source);
        sources.insert(0, (source, data));
        sources.truncate(REMEMBERED);
    }

    /// Names the bytes of a layout without storing them.
    ///
    /// # Safety
    /// As for all of [`memory`].
    pub unsafe fn data_of(&self, layout: Layout) -> Option<Data> {
        let Some(source) = large_and_linear(layout) else {
            // SAFETY: passed on to the caller.
            return Some(Data::gather(unsafe { memory::runs(layout) }?));
        };
        // SAFETY: as above, and no thread outlives the hashing.
        let hashing = Hashing::of(unsafe { memory::bulk(source.start, layout.bytes()) }?);
        hashing.run(self.processors().min(MOST_THREADS));
        Some(Data::join(&Vec::from_iter(hashing.results().map(|(_, data)| data.clone()))))
    }

    fn processors(&self) -> usize {
        *self.processors.get_or_init(|| thread::available_parallelism().map_or(1, NonZero::get))
    }
}

fn large_and_linear(layout: Layout) -> Option<Range<u64>> {
    let (extent, bytes) = (layout.extent(), layout.bytes());
    (bytes >= LEAST_BYTES && extent.end - extent.start == bytes).then_some(extent)
}

impl Upload {
    /// `None` where the upload is better stored before the call. `is_settled` says whether the bytes
    /// stay as they are until it returns.
    ///
    /// # Safety
    /// As for all of [`memory`], for as long as the result lives.
    pub unsafe fn new(
        session: &'static Session,
        position: usize,
        layout: Layout,
        is_settled: impl FnOnce() -> bool,
    ) -> Option<Self> {
        let source = large_and_linear(layout).filter(|_| session.uploads.processors() > 1)?;
        let sources = &session.uploads.sources;
        let presumed = lock(sources).iter().find(|(known, _)| *known == source)?.1.clone();
        // SAFETY: passed on to the caller.
        let bytes = unsafe { memory::bulk(source.start, layout.bytes()) }?;
        let is_repeat =
            is_settled() && seem_same(bytes, &presumed) && session.has_stored(&presumed)?;
        is_repeat.then(|| {
            let (hashing, lane) = (Hashing::of(bytes), Mutex::default());
            Self(Arc::new(Job { session, position, source, presumed, hashing, lane }))
        })
    }

    /// What the entry has for the pointer.
    pub fn presumed(&self) -> Value {
        Value::Presumed(self.0.source.start, self.0.presumed.clone())
    }

    /// Follows the entry. The calling thread's next record waits until the bytes are known.
    pub fn start(&self) {
        let (job, session) = (Arc::clone(&self.0), self.0.session);
        *lock(&job.lane) = LANE.take();
        let threads = (session.uploads.processors() - 1).min(MOST_THREADS_BESIDE_DRIVER);
        let hold = session.keep_last.as_ref().map(KeepLast::hold);
        let helper = spawn(move || {
            session.guarded(|| job.run(threads));
            drop(hold);
        });
        if helper.is_none() {
            self.0.run(1);
        }
        BORROWER.set(ManuallyDrop::new(Some(Borrower { job: Arc::clone(&self.0), helper })));
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        take_lane_back().into_iter().for_each(|lane| LANE.set(Some(lane)));
    }
}

/// Helps the upload that has the calling thread's lane, if there is one, and waits for its end.
pub fn take_lane_back() -> Option<&'static mut Lane> {
    let Borrower { job, helper } = ManuallyDrop::into_inner(BORROWER.take())?;
    job.hashing.run(1);
    helper.map(JoinHandle::join);
    lock(&job.lane).take()
}

/// A forked child has no helper to wait for.
pub fn forget_borrower() {
    let _leaked = BORROWER.take();
}

/// New bytes are hashed again as they are stored, so threads would gain nothing on those.
fn seem_same(bytes: &[u8], before: &Data) -> bool {
    let blocks = bytes.as_chunks::<BLOCK_SIZE>().0;
    let mut places = (0..SAMPLES).map(|sample| (2 * sample + 1) * blocks.len() / (2 * SAMPLES));
    places.all(|at| Data::of(&blocks[at]).block(0) == before.block(at))
}

impl Job {
    /// Stores the pieces that are new, and puts the real bytes into the entry.
    fn run(&self, threads: usize) -> Option<()> {
        let session = self.session;
        self.hashing.run(threads);
        let pieces = self.hashing.results().map(|(bytes, data)| {
            if session.has_stored(data)? { Some(data.clone()) } else { session.store_runs([bytes]) }
        });
        let data = Data::join(&pieces.collect::<Option<Vec<_>>>()?);
        let mut lane = lock(&self.lane);
        if data == self.presumed {
            return session.check(lane.as_mut()?.confirm(self.position));
        }
        session.uploads.remember_source(self.source.clone(), data.clone());
        session.check(lane.as_mut()?.amend(self.position, &Value::Memory(self.source.start, data)))
    }
}

impl Hashing {
    fn of(bytes: &'static [u8]) -> Arc<Self> {
        let pieces =
            Data::pieces(bytes.len(), BLOCKS_IN_PIECE).map(|at| (&bytes[at], OnceLock::new()));
        Arc::new(Self { pieces: pieces.collect(), next: 0.into() })
    }

    /// Hashes the pieces that are left, on so many threads, of which the calling one is the first.
    /// Each new one starts its share of the others, since starting them in turn would take much of
    /// the time.
    fn run(self: &Arc<Self>, threads: usize) {
        let mut threads = threads.min(self.pieces.len() / LEAST_PIECES_FOR_THREAD);
        let mut started = Vec::new();
        while threads > 1 {
            let (hashing, share) = (Arc::clone(self), threads / 2);
            started.extend(spawn(move || hashing.run(share)));
            threads -= share;
        }
        while let Some((bytes, data)) = self.pieces.get(self.next.fetch_add(1, Relaxed)) {
            data.get_or_init(|| Data::of(bytes));
        }
        started.into_iter().for_each(|thread| drop(thread.join()));
    }

    fn results(&self) -> impl Iterator<Item = (&'static [u8], &Data)> {
        self.pieces.iter().map(|(bytes, data)| (*bytes, data.get_or_init(|| Data::of(bytes))))
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    sys::without_signals(|| thread::Builder::new().stack_size(STACK).spawn(work).ok())
}
