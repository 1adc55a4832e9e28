//! Sampling during a recording, on a thread of `record`, so that the program's calls do not wait.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SendError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use cltape_format::notes::{Card, Source, Usage};
use cltape_process::ResidentSet;

use crate::drm::DrmClients;
use crate::log::UsageLog;
use crate::nvml::{self, Gpu};

/// The pause between rounds is a hundredth of the time since a process joined, within these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Without a card there are only resident sets to read, whose peaks the system keeps.
const SHORTEST_PAUSE_WITHOUT_CARDS: Duration = Duration::from_millis(25);
/// Where there is much to read, rounds take at most this part of the time.
const TIME_SHARE: u32 = 25;
/// How long the first round waits for NVML to start. Later ones use it once it is there.
const NVML_PATIENCE: Duration = Duration::from_millis(50);
/// A driver that has hung can hold the thread for good.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

/// Dropping it takes a last sample.
#[derive(Debug)]
pub struct Sampler {
    commands: Sender<SamplerCommand>,
    /// Closed when the thread ends.
    running: Receiver<()>,
}

enum SamplerCommand {
    Join(u32, SampledProcess),
    Leave(u32),
    SampleNow(Box<dyn FnOnce() + Send>),
    Stop,
}

struct SampledProcess {
    /// Its number in the trace.
    process: u32,
    trace: PathBuf,
}

/// What one round has found.
#[derive(Default)]
struct SampleRound {
    /// Each figure, with the pid of its process.
    figures: Vec<(Option<u32>, Usage)>,
    /// The cards that did not list their processes this time.
    silent: HashSet<Card>,
}

struct Worker {
    members: BTreeMap<u32, SampledProcess>,
    logs: BTreeMap<PathBuf, UsageLog>,
    last_join: Instant,
    starting: Receiver<Vec<Gpu>>,
    nvml_deadline: Instant,
    gpus: Vec<Gpu>,
}

impl Sampler {
    /// Where no thread can be had, nothing is sampled.
    pub fn start() -> Self {
        let (commands, inbox) = mpsc::channel();
        let (alive, running) = mpsc::channel::<()>();
        let work = move || {
            Worker::new().serve(&inbox);
            drop(alive);
        };
        thread::Builder::new().name("sampler".into()).spawn(work).ok();
        Self { commands, running }
    }

    pub fn join(&self, pid: u32, process: u32, trace: PathBuf) {
        self.commands.send(SamplerCommand::Join(pid, SampledProcess { process, trace })).ok();
    }

    pub fn leave(&self, pid: u32) {
        self.commands.send(SamplerCommand::Leave(pid)).ok();
    }

    /// Samples at once, and then runs `done`.
    pub fn sample_now(&self, done: impl FnOnce() + Send + 'static) {
        if let Err(SendError(SamplerCommand::SampleNow(done))) =
            self.commands.send(SamplerCommand::SampleNow(Box::new(done)))
        {
            done();
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.commands.send(SamplerCommand::Stop).ok();
        self.running.recv_timeout(STOP_PATIENCE).ok();
    }
}

impl Worker {
    fn new() -> Self {
        let (found, starting) = mpsc::channel();
        let find_gpus = move || found.send(nvml::gpus()).ok();
        thread::Builder::new().name("nvml".into()).spawn(find_gpus).ok();
        let (members, logs, gpus) = Default::default();
        let now = Instant::now();
        Self { members, logs, last_join: now, starting, nvml_deadline: now + NVML_PATIENCE, gpus }
    }

    fn serve(mut self, inbox: &Receiver<SamplerCommand>) {
        let mut due = Instant::now();
        loop {
            let pause = due.saturating_duration_since(Instant::now());
            let limit = if self.logs.is_empty() { Duration::MAX } else { pause };
            let first = match inbox.recv_timeout(limit) {
                Err(RecvTimeoutError::Disconnected) => Some(SamplerCommand::Stop),
                command => command.ok(),
            };
            let (mut waiting, mut stops) = (Vec::new(), false);
            for command in first.into_iter().chain(inbox.try_iter()) {
                match command {
                    SamplerCommand::Join(pid, member) => self.admit(pid, member),
                    SamplerCommand::Leave(pid) => drop(self.members.remove(&pid)),
                    SamplerCommand::SampleNow(done) => waiting.push(done),
                    SamplerCommand::Stop => stops = true,
                }
            }
            let least = self.sample();
            waiting.into_iter().for_each(|done| done());
            if stops {
                return;
            }
            due = Instant::now() + (self.last_join.elapsed() / 100).min(LONGEST_PAUSE).max(least);
        }
    }

    fn admit(&mut self, pid: u32, member: SampledProcess) {
        self.last_join = Instant::now();
        if !self.logs.contains_key(&member.trace) {
            self.logs.extend(UsageLog::open(&member.trace).map(|log| (member.trace.clone(), log)));
        }
        self.members.insert(pid, member);
    }

    /// Returns the least time that should pass before the next round.
    fn sample(&mut self) -> Duration {
        if self.logs.is_empty() {
            return Duration::ZERO;
        }
        let patience = self.nvml_deadline.saturating_duration_since(Instant::now());
        self.gpus.extend(self.starting.recv_timeout(patience).unwrap_or_default());
        let start = Instant::now();
        let round = self.read();
        let cost = start.elapsed();
        // A trace of one process is over with it. A common one may get more.
        let is_common = self.logs.len() == 1;
        self.logs.retain(|trace, log| {
            let is_here = |pid: &u32| self.members[pid].trace == *trace;
            let figures = round.figures.iter().filter(|(pid, _)| pid.as_ref().is_none_or(is_here));
            log.update(figures.map(|(_, usage)| usage), &round.silent);
            is_common || self.members.keys().any(is_here)
        });
        let has_cards = round.figures.iter().any(|(_, usage)| usage.card.is_some());
        let shortest = if has_cards { SHORTEST_PAUSE } else { SHORTEST_PAUSE_WITHOUT_CARDS };
        shortest.max(cost * TIME_SHARE)
    }

    fn read(&self) -> SampleRound {
        let mut round = SampleRound::default();
        for gpu in &self.gpus {
            self.read_gpu(gpu, &mut round);
        }
        let mut clients = DrmClients::default();
        for (&pid, member) in &self.members {
            let resident = ResidentSet::of(pid).map(|resident| Usage {
                peak: Some(resident.peak),
                ..member.usage(Source::ResidentSet, None, resident.now)
            });
            let on_cards = clients.of(pid).into_iter();
            let on_cards =
                on_cards.map(|(card, bytes)| member.usage(Source::Fdinfo, Some(card), bytes));
            let usages = resident.into_iter().chain(on_cards);
            round.figures.extend(usages.map(|usage| (Some(pid), usage)));
        }
        round
    }

    fn read_gpu(&self, gpu: &Gpu, round: &mut SampleRound) {
        let (source, card) = (Source::Nvml, || Some(gpu.card.clone()));
        if let Some(nvml::GpuMemory { used: bytes, free }) = gpu.memory() {
            let capacity = Some(bytes.saturating_add(free));
            let total = Usage { source, card: card(), process: None, bytes, capacity, peak: None };
            round.figures.push((None, total));
        }
        let Some(processes) = gpu.processes() else {
            round.silent.insert(gpu.card.clone());
            return;
        };
        round.figures.extend(processes.into_iter().filter_map(|(pid, bytes)| {
            Some((Some(pid), self.members.get(&pid)?.usage(source, card(), bytes)))
        }));
    }
}

impl SampledProcess {
    fn usage(&self, source: Source, card: Option<Card>, bytes: u64) -> Usage {
        Usage { source, card, process: Some(self.process), bytes, capacity: None, peak: None }
    }
}
