//! The records of one thread at a time.

use std::io;
use std::sync::Arc;

use super::TraceFile;
use super::chunks::Chunks;
use crate::container::RECORDS;
use crate::record::{self, Fact, Frame};
use crate::value::encode_int;
use crate::{Args, CallId, Return};

const CHUNK_LIMIT: u64 = 256 << 10;

/// Writes records in order, each with a later time than the one before.
#[derive(Debug)]
pub struct Lane {
    chunks: Chunks,
    time: u64,
    body: Vec<u8>,
    frame: Vec<u8>,
}

impl Lane {
    pub fn new(file: Arc<TraceFile>, process: u32) -> Self {
        let chunks = Chunks::new(file, RECORDS, process, CHUNK_LIMIT);
        Self { chunks, time: 0, body: Vec::new(), frame: Vec::new() }
    }

    /// Says whose the records from here on are. A lane can outlive its thread and serve another.
    pub fn thread(&mut self, thread: u64) -> io::Result<()> {
        encode_int(&mut self.body, thread);
        self.append(record::THREAD, self.chunks.file.now())
    }

    #[inline(always)]
    pub fn enter(&mut self, args: Args<'_>) -> io::Result<CallId> {
        record::encode_enter(&mut self.body, args.function, args.values);
        self.append(record::ENTER, self.chunks.file.now())?;
        Ok(CallId(self.chunks.lane(), self.time))
    }

    /// Ends the latest call that is still open.
    #[inline(always)]
    pub fn exit(&mut self, returned: &Return) -> io::Result<()> {
        record::encode_exit(&mut self.body, returned);
        self.append(record::EXIT, self.chunks.file.now())
    }

    pub fn fact(&mut self, fact: &Fact) -> io::Result<()> {
        self.fact_at(fact, self.chunks.file.now())
    }

    /// Writes a fact about an earlier moment, which must not be before the lane's last record.
    pub fn fact_at(&mut self, fact: &Fact, time: u64) -> io::Result<()> {
        fact.encode(&mut self.body);
        self.append(fact.tag(), time)
    }

    fn append(&mut self, tag: u64, time: u64) -> io::Result<()> {
        let elapsed = time.saturating_sub(self.time).max(1);
        self.frame.clear();
        Frame::encode_head(&mut self.frame, tag, elapsed, self.body.len());
        self.frame.append(&mut self.body);
        self.chunks.append(&self.frame, &[], self.time)?;
        self.time += elapsed;
        Ok(())
    }
}
