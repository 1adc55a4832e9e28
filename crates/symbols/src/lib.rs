//! Turns the stacks of a recording into source lines and function names.
//!
//! This reads the files that a trace names, so it is only for a trace that was just recorded
//! here. What it finds goes into the trace, which then stands alone.

mod binary;
mod choice;
mod names;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use cltape_format::notes::{Caller, Resolved};
use cltape_format::read::Trace;
use cltape_format::record::Note;

/// A module as its file is known, which is the same for all processes that load it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ModuleFile {
    path: PathBuf,
    name: String,
    build_id: Option<String>,
}

/// Finds the caller in each stack that has one. Only the files of its innermost frames are read.
pub fn resolve(trace: &Trace, mut found: impl FnMut(Resolved)) {
    let place = trace.path().canonicalize().unwrap_or_default();
    // Each open stack keeps the frames that may still hold its caller.
    let (mut files, mut open) = (HashMap::new(), Vec::new());
    for (time, note) in trace.notes() {
        match note {
            Note::Module(module) if !module.is_loader() => {
                let seen = SystemTime::UNIX_EPOCH + Duration::from_nanos(trace.started() + time);
                let (path, name) = (place.with_file_name(&module.path), module.name().to_owned());
                let file = ModuleFile { path, name, build_id: module.build_id };
                files.insert((module.process, module.module), (file, seen));
            }
            Note::Stack(stack) => open.push(stack),
            _ => {}
        }
    }
    while !open.is_empty() {
        let mut by_file = BTreeMap::<_, Vec<_>>::new();
        for mut stack in std::mem::take(&mut open) {
            let Some((module, addresses)) = take_module(&mut stack.frames) else { continue };
            match files.get(&(stack.process, module)) {
                Some((file, seen)) => {
                    by_file.entry(file).or_default().push((stack, addresses, *seen))
                }
                None => open.push(stack),
            }
        }
        for (file, stacks) in by_file {
            binary::with_names(&file.path, file.build_id.as_deref(), |names| {
                let modified = file.path.metadata().and_then(|found| found.modified()).ok();
                for (stack, addresses, seen) in stacks {
                    // Without a build id, only its age tells that it is still the same file.
                    if file.build_id.is_none() && modified.is_none_or(|time| time > seen) {
                        continue;
                    }
                    match choice::among(&addresses, names) {
                        None => open.push(stack),
                        Some(caller) => {
                            let caller = Caller { module: file.name.clone(), ..caller };
                            found(Resolved { process: stack.process, stack: stack.stack, caller });
                        }
                    }
                }
            });
        }
    }
}

/// Takes off the innermost frames that share a module, as addresses within their calls.
fn take_module(frames: &mut Vec<(u32, u64)>) -> Option<(u32, Vec<u64>)> {
    let &(module, _) = frames.first()?;
    let count = frames.iter().take_while(|frame| frame.0 == module).count();
    Some((module, frames.drain(..count).map(|frame| frame.1.wrapping_sub(1)).collect()))
}
