//! A large upload that the program repeats, which is hashed while the driver transfers it.
//!
//! Its entry has only the address, and an amendment before its exit adds the bytes. The threads that
//! hash them take no signal, and end before the call returns.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};

use cltape_format::layout::Layout;
use cltape_format::{Data, Value};
use cltape_system::locks::lock;

use crate::intercept::Call;
use crate::{memory, sys};

/// Hashing less takes too little time to start threads for.
const LEAST_BYTES: u64 = 16 << 20;
const BLOCKS_IN_PIECE: usize = 16;
/// These hash faster than a bus transfers, and more would only compete with it for the memory.
const MOST_THREADS: usize = 8;
const STACK: usize = 256 << 10;
const REMEMBERED: usize = 64;

/// The sources of the latest large uploads.
#[derive(Default)]
pub struct Uploads {
    /// Each with whether its bytes were the same when it last came again.
    sources: Mutex<Vec<(Range<u64>, bool)>>,
    threads: OnceLock<usize>,
}

/// An upload that is being hashed.
pub struct Upload {
    /// That of its pointer among the call's arguments.
    position: usize,
    source: Range<u64>,
    hashing: Hashing,
}

struct Hashing {
    work: Arc<Work>,
    threads: Vec<JoinHandle<()>>,
}

struct Work {
    pieces: Vec<(&'static [u8], OnceLock<Data>)>,
    next: AtomicUsize,
}

impl Uploads {
    /// `None` where the upload is better stored before the call. `is_settled` says whether the bytes
    /// stay as they are until it returns.
    ///
    /// # Safety
    /// As for all of [`memory`], for as long as the result lives.
    pub unsafe fn begin(
        &self,
        position: usize,
        layout: Layout,
        is_settled: impl FnOnce() -> bool,
    ) -> Option<Upload> {
        let source = large_and_linear(layout)?;
        let mut sources = lock(&self.sources);
        let Some(&(_, is_repeated)) = sources.iter().find(|(known, _)| *known == source) else {
            sources.truncate(REMEMBERED);
            sources.insert(0, (source, true));
            return None;
        };
        drop(sources);
        // SAFETY: passed on to the caller.
        let hashing = (is_repeated && is_settled()).then(|| unsafe { self.hash(&source) })??;
        Some(Upload { position, source, hashing })
    }

    /// Names the bytes of a layout without storing them.
    ///
    /// # Safety
    /// As for all of [`memory`].
    pub unsafe fn data_of(&self, layout: Layout) -> Option<Data> {
        // SAFETY: passed on to the caller.
        match large_and_linear(layout).and_then(|source| unsafe { self.hash(&source) }) {
            Some(mut hashing) => {
                Some(Data::join(&Vec::from_iter(hashing.finish().map(|(_, data)| data.clone()))))
            }
            // SAFETY: as above.
            None => Some(Data::gather(unsafe { memory::runs(layout) }?, |_, _| {})),
        }
    }

    /// # Safety
    /// As for all of [`memory`], for as long as the result lives.
    unsafe fn hash(&self, source: &Range<u64>) -> Option<Hashing> {
        let spare = || thread::available_parallelism().map_or(1, NonZero::get) - 1;
        let count = NonZero::new(*self.threads.get_or_init(|| spare().min(MOST_THREADS)))?;
        // SAFETY: passed on to the caller.
        let bytes = unsafe { memory::bulk(source.start, source.end - source.start) }?;
        let pieces =
            Data::pieces(bytes.len(), BLOCKS_IN_PIECE).map(|at| (&bytes[at], OnceLock::new()));
        let work = Arc::new(Work { pieces: pieces.collect(), next: 0.into() });
        let spawn = |_| {
            let (work, builder) = (Arc::clone(&work), thread::Builder::new().stack_size(STACK));
            builder.spawn(move || work.run()).ok()
        };
        let threads = sys::without_signals(|| (0..count.get()).map_while(spawn).collect());
        Some(Hashing { work, threads })
    }
}

fn large_and_linear(layout: Layout) -> Option<Range<u64>> {
    let (extent, bytes) = (layout.extent(), layout.bytes());
    (bytes >= LEAST_BYTES && extent.end - extent.start == bytes).then_some(extent)
}

impl Upload {
    /// Follows the entry. It tells bytes that are still to come from those that cannot be read.
    pub fn announce(&self, call: &Call<'_>) {
        let none_yet = Value::Memory(self.source.start, Data::default());
        call.session.write(|lane| lane.amend(self.position, &none_yet));
    }

    /// Stores the pieces that are new, and adds the bytes to the entry.
    pub fn finish(mut self, call: &mut Call<'_>) -> Option<()> {
        let (session, mut pieces, mut new) = (call.session, Vec::new(), 0);
        for (bytes, data) in self.hashing.finish() {
            let is_stored = session.has_stored(data)?;
            new += usize::from(!is_stored);
            pieces.push(if is_stored { data.clone() } else { session.store_runs([bytes])? });
        }
        // New bytes are hashed again as they are stored, so threads gain nothing on those.
        if new > pieces.len() / 2 {
            let mut sources = lock(&session.uploads.sources);
            sources.iter_mut().filter(|it| it.0 == self.source).for_each(|it| it.1 = false);
        }
        call.values[self.position] = Value::Memory(self.source.start, Data::join(&pieces));
        session.write(|lane| lane.amend(self.position, &call.values[self.position]))
    }
}

impl Hashing {
    /// The calling thread takes the pieces that are left.
    fn finish(&mut self) -> impl Iterator<Item = (&'static [u8], &Data)> {
        self.work.run();
        self.join();
        self.work.pieces.iter().map(|(bytes, data)| (*bytes, data.get_or_init(|| Data::of(bytes))))
    }

    fn join(&mut self) {
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// The program may free the bytes once its call has returned.
impl Drop for Hashing {
    fn drop(&mut self) {
        self.join();
    }
}

impl Work {
    fn run(&self) {
        while let Some((bytes, data)) = self.pieces.get(self.next.fetch_add(1, Relaxed)) {
            data.get_or_init(|| Data::of(bytes));
        }
    }
}
