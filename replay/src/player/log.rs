//! What a player tells the supervisor, written at once so that a crash does not lose it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};

use cltape_format::api::Function;
use cltape_format::write::{Blocks, TraceFile};
use cltape_format::{Call, RunId};

use super::Result;
use crate::job::{Halt, Message, Piece, Retry, RunFolder};

/// A forged trace could have something new to say at every call.
const MAX_REMARKS: usize = 100;

pub struct PlayerLog {
    file: File,
    store: Blocks,
    said: RefCell<HashSet<String>>,
    retries: RefCell<HashSet<(Function, i32, i32)>>,
}

impl PlayerLog {
    pub fn create(folder: &RunFolder, process: u32) -> io::Result<Self> {
        let store = TraceFile::open(&folder.store(), RunId::random()).map_err(io::Error::other)?;
        let (writer, (said, retries)) = (store.add_process(), Default::default());
        let file = File::create(folder.log(process))?;
        Ok(Self { file, store: Blocks::new(store, writer), said, retries })
    }

    pub fn adapted(&self, text: impl Into<String>) {
        self.say_once(text.into(), Message::Adapted);
    }

    pub fn note(&self, text: impl Into<String>) {
        self.say_once(text.into(), Message::Note);
    }

    /// Keeps bytes for the supervisor.
    pub fn keep<'b>(&self, piece: Piece, bytes: impl IntoIterator<Item = &'b [u8]>) -> Result {
        let data = self.store.store(bytes).map_err(|error| {
            Halt::incomplete(format!("results could not be kept for comparing: {error}"))
        })?;
        self.write(&Message::Kept(piece, data));
        Ok(())
    }

    pub fn retried(&self, call: &Call, recorded: i32, replayed: i32) {
        if self.retries.borrow_mut().insert((call.function, recorded, replayed)) {
            let function = call.function.to_string();
            self.write(&Message::Retried(Retry { call: call.id, function, recorded, replayed }));
        }
    }

    fn say_once(&self, text: String, message: fn(String) -> Message) {
        let mut said = self.said.borrow_mut();
        if said.len() < MAX_REMARKS && said.insert(text.clone()) {
            self.write(&message(text));
        }
    }

    /// A halt that cannot be told must not read as a match, and a panic reads as a crash.
    pub fn write(&self, message: &Message) {
        let line = serde_json::to_string(message).expect("a message is plain data") + "\n";
        (&self.file).write_all(line.as_bytes()).expect("the replay's folder is writable");
    }
}
