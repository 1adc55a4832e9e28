//! The commands of a process, from their calls until all is known of their cost.

use std::collections::VecDeque;

use cltape_format::CallId;
use cltape_model::DeviceId;

use crate::advice::Marks;
use crate::durations::MICROSECOND;
use crate::lines::Site;
use crate::transfers::TransferKind;

/// The latest commands stay, since a later one can show that they were needless.
const HELD_BACK: usize = 256;
/// Beyond so many, the oldest goes with what is known of it.
const CAPACITY: usize = 1 << 17;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    /// By its row in the table of kernels.
    Kernel(u32),
    Transfer(TransferKind),
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Pending,
    /// It is over, and no call waited for it. Its times may still come.
    Over,
    /// The wait for it is accounted for.
    Awaited,
}

/// One command. The fields of type `f64` are shares of the wall time.
#[derive(Debug)]
pub(crate) struct Tracked {
    pub id: CallId,
    pub exited: u64,
    pub site: Site,
    pub device: Option<DeviceId>,
    pub subject: Subject,
    /// The bytes of a transfer, or the work-items of a launch.
    pub size: u64,
    /// Whether the driver may have had to compile for this launch.
    pub is_first: bool,
    pub progress: Progress,
    /// When the device ran it.
    pub ran: Option<[u64; 2]>,
    /// Its duration as a wait shows it, where the device's is missing.
    pub estimate: Option<u64>,
    /// Its call, unless that blocks.
    pub in_call: f64,
    /// Its part of a wait.
    pub waited: f64,
    /// How much of that passed while the device did not run it.
    pub latency: f64,
    /// A guess at its part of a wait that could not be split.
    pub guessed: f64,
    /// Whether that wait may have included a compilation.
    pub shares_compilation: bool,
    pub marks: Marks,
}

impl Tracked {
    pub fn is_kernel(&self) -> bool {
        matches!(self.subject, Subject::Kernel(_))
    }

    pub fn is_transfer(&self) -> bool {
        matches!(self.subject, Subject::Transfer(_))
    }

    pub fn duration(&self) -> Option<u64> {
        self.ran.map(|[start, end]| end - start).or(self.estimate)
    }

    /// What the program would gain without it. A call that takes longer than its bytes explain
    /// is held up by earlier commands, as where a queue is full.
    pub fn cost(&self) -> f64 {
        let copying = if self.is_transfer() { self.size as f64 } else { 0.0 };
        self.in_call.min(100.0 * MICROSECOND + copying) + self.waited + self.guessed
    }
}

/// In the order of their calls.
#[derive(Debug, Default)]
pub(crate) struct Commands {
    all: VecDeque<Tracked>,
    /// Where the last search ended. Most ask for the next.
    found: usize,
}

impl Commands {
    pub fn push(&mut self, command: Tracked) {
        self.all.push_back(command);
    }

    pub fn place_of(&mut self, id: CallId) -> Option<usize> {
        let likely = [self.all.len().checked_sub(1)?, self.found + 1];
        let is_it = |&place: &usize| self.all.get(place).is_some_and(|it| it.id == id);
        let search = || self.all.binary_search_by_key(&(id.1, id.0), |it| (it.id.1, it.id.0)).ok();
        self.found = likely.into_iter().find(is_it).or_else(search)?;
        Some(self.found)
    }

    pub fn find(&mut self, id: CallId) -> Option<&mut Tracked> {
        self.place_of(id).map(|place| &mut self.all[place])
    }

    /// The oldest, if no more will be learnt of it.
    pub fn pop_finished(&mut self) -> Option<Tracked> {
        let oldest = self.all.front().filter(|_| self.all.len() > HELD_BACK)?;
        let is_finished = match oldest.progress {
            Progress::Pending => false,
            Progress::Over => oldest.ran.is_some(),
            Progress::Awaited => true,
        };
        if is_finished || self.all.len() > CAPACITY { self.pop() } else { None }
    }

    pub fn pop(&mut self) -> Option<Tracked> {
        self.found = self.found.saturating_sub(1);
        self.all.pop_front()
    }
}

impl std::ops::Index<usize> for Commands {
    type Output = Tracked;

    fn index(&self, place: usize) -> &Tracked {
        &self.all[place]
    }
}

impl std::ops::IndexMut<usize> for Commands {
    fn index_mut(&mut self, place: usize) -> &mut Tracked {
        &mut self.all[place]
    }
}
