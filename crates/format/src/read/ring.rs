//! Which chunks of a ring make up the trace.

use std::collections::HashMap;

use super::Trace;
use super::trace::Chunk;
use crate::container::{ChunkHeader, RECORDS, STATE};

impl Trace {
    /// Keeps each process from one of its start marks on: the oldest whose state has the contents
    /// of memory, or else the oldest. The chunks then look like those of any trace.
    pub(super) fn unroll_ring(&mut self, mut marks: Vec<ChunkHeader>) {
        marks.sort_by_key(|mark| (mark.sequence as u32, mark.segment()));
        let first: HashMap<_, _> =
            marks.iter().rev().map(|it| (it.process, it.segment())).collect();
        let stays = |Chunk { header, .. }: &Chunk| match first.get(&header.process) {
            Some(&first) if header.kind == STATE => header.segment() == first,
            Some(&first) => header.segment() >= first,
            None => header.process == 0,
        };
        let part = |Chunk { header, .. }: &Chunk| (header.segment(), header.kind != STATE);
        let others = [&mut self.block_chunks, &mut self.note_chunks];
        for chunks in self.lanes.values_mut().chain(others) {
            chunks.retain(stays);
            chunks.sort_by_key(|chunk| (part(chunk), chunk.header.sequence));
            // A lane of records that spans segments has several parts, each of which counts from 0.
            let mut before = 0;
            for own in chunks.chunk_by_mut(|a, b| part(a) == part(b)) {
                for Chunk { header, .. } in &mut *own {
                    header.sequence = before + (header.sequence & u64::from(u32::MAX));
                    header.kind = if header.kind == STATE { RECORDS } else { header.kind };
                }
                before += own.iter().filter(|chunk| chunk.header.kind == RECORDS).count() as u64;
            }
        }
        self.lanes.retain(|_, chunks| !chunks.is_empty());
    }
}
