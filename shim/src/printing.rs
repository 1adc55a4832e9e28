//! Keeps what drivers print for kernels, which is a result like any that is read back.
//!
//! The program's own output must stay out of the trace, and its stdout as it is. So only the
//! driver's libraries are tapped, and only once a program is built that may call `printf`.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use cltape_format::api::Arg;
use cltape_format::limits;
use cltape_format::notes::Printed;
use cltape_format::record::Note;

use crate::handles::Details;
use crate::intercept::Call;
use crate::session::{self, Session};
use crate::sys;

/// The drivers that are known to print only by the ways that are tapped. Of any other, silence
/// proves nothing.
const KNOWN_DRIVERS: [&str; 4] = ["libRusticlOpenCL", "libintelocl", "liboclgrind", "libpocl"];

/// A note must fit into a chunk.
const LONGEST_NOTE: usize = 16 << 10;

#[derive(Default)]
pub struct Printing {
    is_announced: AtomicBool,
    bytes: AtomicUsize,
}

impl Printing {
    /// Each segment of a ring says for itself what was printed.
    pub fn begin_again(&self, session: &Session) {
        self.bytes.store(0, Ordering::Relaxed);
        if self.is_announced.load(Ordering::Relaxed) {
            note(session, &[]);
        }
    }
}

/// Whether a source or build options name the function.
pub fn mentions_printf(code: &[u8]) -> bool {
    code.windows(6).any(|word| word == b"printf")
}

/// Taps the driver of a program that it has just built, if that may print.
///
/// # Safety
/// `program` must be valid.
pub unsafe fn after_build(call: &Call<'_>, program: u64) {
    let session = call.session;
    let in_code = matches!(call.details(Arg::program), Details::Program(it) if it.may_print);
    let in_options = || call.args().get(Arg::options).as_bytes().is_some_and(mentions_printf);
    if session.settings.no_data || !(in_code || in_options()) {
        return;
    }
    // SAFETY: passed on to the caller.
    let drivers = unsafe { sys::tap_driver(program, keep) };
    let is_known = drivers.iter().any(|driver| KNOWN_DRIVERS.contains(&&**driver));
    if is_known && !session.printing.is_announced.swap(true, Ordering::Relaxed) {
        note(session, &[]);
    }
}

/// Runs on whichever thread the driver prints.
fn keep(text: &[u8]) {
    let Some(session) = session::current() else { return };
    for piece in text.chunks(LONGEST_NOTE) {
        // A reader sees by the piece that passes the limit that there may have been more.
        if session.printing.bytes.fetch_add(piece.len(), Ordering::Relaxed) <= limits::PRINTED {
            session.guarded(|| note(session, piece));
        }
    }
}

fn note(session: &Session, text: &[u8]) {
    session.add_note(&Note::Printed(Printed { process: session.process, text: text.to_vec() }));
}
