//! What a player tells the supervisor, written at once so that a crash does not lose it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use cltape_format::Call;
use cltape_format::api::Function;

use crate::job::{Halt, Message, Retry};

/// A forged trace could have something new to say at every call.
const MAX_REMARKS: usize = 100;

pub struct Log {
    file: File,
    said: RefCell<HashSet<String>>,
    retries: RefCell<HashSet<(Function, i32, i32)>>,
}

impl Log {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: File::create(path)?,
            said: RefCell::default(),
            retries: RefCell::default(),
        })
    }

    pub fn adapted(&self, text: impl Into<String>) {
        self.say_once(text.into(), Message::Adapted);
    }

    pub fn note(&self, text: impl Into<String>) {
        self.say_once(text.into(), Message::Note);
    }

    pub fn halt(&self, halt: Halt) {
        self.write(&Message::Halt(halt));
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
