//! Where in the program a call comes from.
//!
//! The return address alone would name a wrapper or the loader, and unwinding takes microseconds.
//! So each thread unwinds a stack once, and remembers which of its words held the return
//! addresses. When those words hold the same addresses again, it is the same stack.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use cltape_format::api::Action;
use cltape_format::notes::{Module, Stack};
use cltape_format::record::Note;
use cltape_system::locks::lock;
use rustc_hash::FxHashMap;

use crate::session::Session;
use crate::sys::{self, Frame, LoadedFile};

/// Enough for the shim, a loader, and the wrappers of `opencl.hpp` where none is inlined.
const DEPTH: usize = 14;
/// Recursion can make a program's stacks countless. Any more go unnamed.
const MAX_STACKS: usize = 1 << 14;
const MAX_STEPS: usize = 1 << 16;

/// What the process has noted in the trace.
#[derive(Default)]
pub struct NotedStacks {
    modules: FxHashMap<LoadedFile, u32>,
    stacks: FxHashMap<Vec<(u32, u64)>, u32>,
}

/// The stacks that one thread has seen, as a tree. Its first branch is by the stack's depth, and
/// each further one by a return address.
#[derive(Default)]
pub struct StackTree {
    steps: FxHashMap<(NodeIndex, usize), StackStep>,
    /// The branch that was last taken from each node. A path's nodes are neighbours here, which
    /// matters after a driver has emptied the processor's caches.
    latest: Vec<Option<(usize, StackStep)>>,
}

type NodeIndex = u32;
const ROOT: NodeIndex = 0;

#[derive(Clone, Copy)]
enum StackStep {
    Read { slot: usize, node: NodeIndex },
    Found(Option<u32>),
}

thread_local! {
    /// Without a destructor, for the reason that [`crate::thread`] gives.
    static KNOWN: Cell<ManuallyDrop<Option<Box<StackTree>>>> =
        const { Cell::new(ManuallyDrop::new(None)) };
}

/// Whether a finding may cite such a call even if it succeeds.
pub fn is_citable(action: Action) -> bool {
    !action.only_asks() && !matches!(action, Action::SetArg | Action::SetExecInfo)
}

/// Names the caller of the thread's open call.
#[inline(never)]
pub fn record(session: &Session) -> Option<u32> {
    if session.settings.no_callers {
        return None;
    }
    let mut known = take_known().unwrap_or_default();
    let anchor = std::hint::black_box(&raw const known) as usize;
    let stack = known.recognize(anchor).unwrap_or_else(|| known.learn(anchor, session));
    KNOWN.set(ManuallyDrop::new(Some(known)));
    stack.inspect(|&stack| _ = session.write(|lane| lane.caller(stack)))
}

/// Leaves the calling thread without the stacks that it has seen.
pub fn take_known() -> Option<Box<StackTree>> {
    ManuallyDrop::into_inner(KNOWN.take())
}

impl StackTree {
    #[inline(always)]
    fn recognize(&mut self, anchor: usize) -> Option<Option<u32>> {
        let mut branch = (ROOT, anchor);
        loop {
            match self.follow(branch)? {
                // SAFETY: the slot was in the caller of a function that is running again, at the
                // same place on this thread's stack.
                StackStep::Read { slot, node } => branch = (node, unsafe { sys::stack_word(slot) }),
                StackStep::Found(stack) => return Some(stack),
            }
        }
    }

    #[inline(always)]
    fn follow(&mut self, branch @ (node, word): (NodeIndex, usize)) -> Option<StackStep> {
        let latest = self.latest.get_mut(node as usize)?;
        if latest.is_none_or(|(taken, _)| taken != word) {
            *latest = Some((word, *self.steps.get(&branch)?));
        }
        latest.map(|(_, step)| step)
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, anchor: usize, session: &Session) -> Option<u32> {
        if self.steps.len() >= MAX_STEPS {
            return None;
        }
        let frames = sys::frames_above(anchor, DEPTH);
        let stack = stack_number(&frames, session);
        self.latest.resize(self.steps.len() + frames.len() + 1, None);
        let mut branch = (ROOT, anchor);
        for &Frame { slot, .. } in &frames {
            let fresh = StackStep::Read { slot, node: self.steps.len() as NodeIndex + 1 };
            // A frame whose size varies can have had its slot elsewhere.
            let StackStep::Read { slot: usual, node } = *self.steps.entry(branch).or_insert(fresh)
            else {
                return stack;
            };
            if usual != slot {
                return stack;
            }
            // SAFETY: the frame is a live one of this thread.
            branch = (node, unsafe { sys::stack_word(slot) });
        }
        self.steps.insert(branch, StackStep::Found(stack));
        self.latest[branch.0 as usize] = None;
        stack
    }
}

/// The stack's number, which is in the trace before any call can name it.
fn stack_number(frames: &[Frame], session: &Session) -> Option<u32> {
    let shim = LoadedFile::at(record as *const () as usize)?;
    // Code that was made at run time is in no image, and ends the stack.
    let located = frames.iter().map_while(|frame| {
        let image = LoadedFile::at(frame.return_address - 1)?;
        Some((frame.return_address.wrapping_sub(image.bias) as u64, image))
    });
    // Further out, the shim's frames mean that this is a callback.
    let is_own = |(_, image): &(u64, LoadedFile)| *image == shim;
    let located: Vec<_> = located.skip_while(is_own).take_while(|f| !is_own(f)).collect();

    let mut noted = lock(&session.callers);
    let frames = located.into_iter().map(|(at, image)| (noted.module(image, session), at));
    let frames: Vec<_> = frames.collect();
    if let Some(&stack) = noted.stacks.get(&frames) {
        return Some(stack);
    }
    if frames.is_empty() || noted.stacks.len() >= MAX_STACKS {
        return None;
    }
    let (process, stack) = (session.process, noted.stacks.len() as u32);
    noted.stacks.insert(frames.clone(), stack);
    session.add_note(&Note::Stack(Stack { process, stack, frames }));
    Some(stack)
}

impl NotedStacks {
    fn module(&mut self, image: LoadedFile, session: &Session) -> u32 {
        let module = self.modules.len() as u32;
        *self.modules.entry(image).or_insert_with_key(|image| {
            let (path, folder) = (image.path(), session.folder());
            let within = folder.as_ref().and_then(|folder| path.strip_prefix(folder).ok());
            let path = within.unwrap_or(&path).to_string_lossy().into_owned();
            let (process, build_id) = (session.process, image.build_id.clone());
            session.add_note(&Note::Module(Module { process, module, path, build_id }));
            module
        })
    }
}
