//! Where in the host program calls came from. Nothing but the trace is read.

pub use cltape_format::notes::Caller;
use cltape_format::notes::{Module, Stack};
use cltape_format::read::Trace;
use cltape_format::record::Note;
use rustc_hash::FxHashMap;

/// The caller for each process and [`Call::stack`](cltape_format::Call::stack).
#[derive(Debug, Default)]
pub struct Callers(FxHashMap<(u32, u32), Caller>);

/// No file system has longer names. A stranger's name would be copied for each of its stacks.
const MAX_NAME: usize = 255;

impl Callers {
    /// Keeps those that are `wanted`, by process and stack.
    pub fn of(trace: &Trace, wanted: impl Fn(u32, u32) -> bool) -> Self {
        let (mut callers, mut names) = (FxHashMap::default(), FxHashMap::default());
        for (_, note) in trace.notes() {
            match note {
                Note::Module(module) if !module.is_loader() => {
                    let name: String = module.name().chars().take(MAX_NAME).collect();
                    let Module { process, module, .. } = module;
                    names.insert((process, module), name);
                }
                Note::Stack(Stack { process, stack, frames }) if wanted(process, stack) => {
                    let unresolved = frames.iter().find_map(|&(module, address)| {
                        let module = names.get(&(process, module))?.clone();
                        let address = address.wrapping_sub(1);
                        Some(Caller { module, address, ..Caller::default() })
                    });
                    if let Some(caller) = unresolved {
                        callers.entry((process, stack)).or_insert(caller);
                    }
                }
                Note::Resolved(resolved) if wanted(resolved.process, resolved.stack) => {
                    callers.insert((resolved.process, resolved.stack), resolved.caller);
                }
                _ => {}
            }
        }
        Self(callers)
    }

    pub fn get(&self, process: u32, stack: Option<u32>) -> Option<&Caller> {
        self.0.get(&(process, stack?))
    }
}
