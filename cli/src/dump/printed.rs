//! What kernels printed, in whole lines. Some drivers write it a character at a time.

use std::collections::BTreeMap;

use cltape_format::read::Trace;
use cltape_format::record::Note;

#[derive(Debug)]
pub struct PrintedLine {
    /// When it was begun.
    pub time: u64,
    pub process: u32,
    pub text: Vec<u8>,
}

/// The earliest comes first.
pub fn lines(trace: &Trace) -> Vec<PrintedLine> {
    let (mut lines, mut open) = (Vec::new(), BTreeMap::new());
    for (time, note) in trace.notes() {
        let Note::Printed(printed) = note else { continue };
        for piece in printed.text.split_inclusive(|&byte| byte == b'\n') {
            let process = printed.process;
            let begun = || PrintedLine { time, process, text: Vec::new() };
            let mut line = open.remove(&process).unwrap_or_else(begun);
            line.text.extend(piece);
            match line.text.pop_if(|last| *last == b'\n') {
                Some(_) => lines.push(line),
                None => drop(open.insert(process, line)),
            }
        }
    }
    lines.extend(open.into_values());
    lines.sort_by_key(|line| line.time);
    lines
}
